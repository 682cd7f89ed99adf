"""Flags, places and directions are told from measurements before anything is scaled."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

import fastclust
from fastclust.tables import explore_table, fit_table

TRUTH = np.arange(600) // 200


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def repeats(result, table, tmp_path):
    fastclust.save(result.model, tmp_path / "m.npz")
    return all(
        np.array_equal(model.predict(table).distances, result.distances, equal_nan=True)
        for model in (fastclust.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(result.model)))
    )


def km(places, others):
    return 6371.0088 * haversine_distances(np.radians(places), np.radians(others))


@pytest.mark.parametrize("codes", [(0, 1), (1, 2), (-1, 1), (0.0, 1.0)])
@pytest.mark.parametrize(
    "options",
    [
        {"n_outliers": "auto"},
        {"n_outliers": 10},
        {"n_outliers": 10, "scale": "standard"},
        {"n_outliers": 10, "method": "gaussian"},
    ],
)
def test_a_flag_is_the_same_however_it_is_written(rng, file, codes, options):
    numbers = pd.DataFrame(rng.normal(size=(600, 2)) + 6 * TRUTH[:, None], columns=["a", "b"])
    taken = (rng.random((600, 5)) < [0.003, 0.02, 0.05, 0.1, 0.4]).astype(int)
    results = []
    for spelling in (codes, ("no", "yes")):
        flags = pd.DataFrame(np.array(spelling, object)[taken]).add_prefix("offer")
        flags.iloc[::40, 3] = None
        results.append(fit_table(file(numbers.join(flags).to_csv(index=False)), 3, **options))
    assert np.array_equal(results[0].labels, results[1].labels)
    np.testing.assert_allclose(results[0].distances, results[1].distances)


def test_explore_sees_flags_as_the_fit_does(rng):
    frame = pd.DataFrame({"x": rng.normal(9 * TRUTH), "offer": rng.random(600) < 0.02})
    costs = [
        explore_table(table, [2, 3, 4], 0).exploration.costs
        for table in (frame, frame.astype({"offer": int}))
    ]
    np.testing.assert_allclose(*costs)


@pytest.mark.parametrize(
    "method",
    [
        fastclust.KMeans(metric="cosine"),
        fastclust.MiniBatchKMeans(metric="cosine"),
        fastclust.KMedoids(metric="cosine"),
    ],
)
def test_the_cosine_is_that_of_the_rows_as_given(rng, method, tmp_path):
    X = (rng.random((3, 12))[TRUTH] + 0.03 * rng.random((600, 12))) * rng.lognormal(0, 1, (600, 1))
    frame = pd.DataFrame(X).add_prefix("gene")
    result = fit_table(frame, 3, method=method)
    assert adjusted_rand_score(TRUTH, result.labels) == 1
    expected = cosine_distances(X, result.model.centers).min(axis=1)
    np.testing.assert_allclose(result.distances, expected, atol=1e-9)
    scaled = fit_table(frame, 3, method=method, scale="standard")
    assert adjusted_rand_score(TRUTH, scaled.labels) == 1

    holed = (1000 * frame).mask(rng.random(X.shape) < 0.2)
    result = fit_table(holed, 3, method=method)
    assert adjusted_rand_score(TRUTH, result.labels) == 1 and result.distances.max() < 0.01
    assert repeats(result, holed, tmp_path)


def test_a_rating_at_every_median_has_a_direction_and_only_zeros_have_none(rng):
    frame = pd.DataFrame(rng.integers(1, 6, (200, 4))).add_prefix("film")
    frame.iloc[32], frame.iloc[50] = 3, 0
    result = fit_table(frame, 3, method=fastclust.KMeans(metric="cosine"))
    for labelled in (result, result.model.predict(frame)):
        assert np.flatnonzero(labelled.labels < 0).tolist() == [50]
        assert "1 row with only zeros" in labelled.to_html()


def test_an_outlier_in_direction_is_blamed_on_the_cell_that_turns_it(rng):
    X = (1 + 0.01 * rng.random((100, 5))) * rng.uniform(1, 100, (100, 1)) * [50, 1, 1, 9, 9]
    X[7, 2] *= 20
    result = fit_table(pd.DataFrame(X), 1, n_outliers=1, method=fastclust.KMeans(metric="cosine"))
    assert result.labels[7] == -1 and result.explain(7)[0]["column"] == "2"


def strip(rng, latitude=52.0, longitude=5.0):
    """600 stops in a strip of 60 km from west to east, and 6 km from south to north."""
    north, east = rng.uniform(-3, 3, 600) / 111.2, rng.uniform(-30, 30, 600) / 111.2
    east = (longitude + east / np.cos(np.radians(latitude)) + 180) % 360 - 180
    return np.c_[latitude + north, east]


@pytest.mark.parametrize(
    ("names", "middle", "method"),
    [
        (["lat", "lon"], (52, 5), fastclust.ConstrainedKMeans(size_max=100)),
        (["Latitude", "Longitude"], (-17, 180), "kmeans"),
        (["stop_lat", "stop_lng"], (78, 15), "kmedoids"),
        (["startlatitude", "startlongitude"], (0, 0), "kmeans"),
    ],
)
def test_coordinates_share_one_scale_in_km(rng, names, middle, method, tmp_path):
    places = strip(rng, *middle)
    frame = pd.DataFrame(places, columns=names)
    result = fit_table(frame, 6, method=method)
    trips = km(places, result.model.centers)
    own = trips[np.arange(600), result.labels]
    assert own.mean() < 3.3 and repeats(result, frame, tmp_path)
    assert np.median(np.abs(result.distances - own)) < 0.001
    assert "km" in str(result) and " km from cluster" in result.to_html()


@pytest.mark.parametrize("scale", [None, "trimmed", "clusters", "robust", "standard"])
def test_beside_other_columns_each_place_keeps_its_shape(rng, scale):
    frame = pd.DataFrame(
        np.c_[strip(rng), strip(rng, 60, 30)], columns=["a_lat", "a_lon", "b_lat", "b_lon"]
    ).assign(fare=rng.normal(size=600))
    model = fit_table(frame, 4, scale=scale).model
    X = model.prepare(frame.to_numpy())
    for pair in (slice(0, 2), slice(2, 4)):
        places = frame.to_numpy()[:, pair]
        ratios = np.linalg.norm(X[1:, pair] - X[0, pair], axis=1) / km(places[:1], places[1:])[0]
        assert np.ptp(ratios) < 1e-4 * ratios.mean()


def test_cities_all_over_the_globe_are_measured_in_km(rng, tmp_path):
    cities = np.array([[40, -4], [-40, 176], [70, 100]])  # the first two are antipodes
    places = cities[TRUTH] + rng.normal(0, 0.2, (600, 2))
    frame = pd.DataFrame(places, columns=["lat", "lon"])
    result = fit_table(frame, 3)
    assert adjusted_rand_score(TRUTH, result.labels) == 1 and repeats(result, frame, tmp_path)
    np.testing.assert_allclose(result.distances, km(places, result.model.centers).min(1), atol=0.4)


def test_a_code_among_coordinates_is_an_outlier_and_half_a_place_is_none(rng):
    frame = pd.DataFrame(strip(rng), columns=["lat", "lon"])
    frame.loc[0, "lon"], frame.loc[1, "lat"], frame.loc[2, "lat"] = 725, -999, np.nan
    result = fit_table(frame, 6, n_outliers=2)
    assert np.flatnonzero(result.labels < 0).tolist() == [0, 1, 2]
    assert [result.explain(i)[0]["value"] for i in (0, 1)] == [725, -999]


def test_other_numbers_under_such_names_are_no_places(rng):
    frame = pd.DataFrame({"lat": rng.normal(300, 9, 99), "long": rng.normal(size=99)})
    assert set(fit_table(frame, 2).summary["kinds"].values()) == {"number"}


@pytest.mark.parametrize("method", [fastclust.KMedoids(metric="haversine"), "kmeans"])
@pytest.mark.parametrize("west", [-180, 0])
def test_longitudes_are_described_on_the_circle(rng, method, west):
    seam = west + 360

    def table():
        places = np.array([[-17, seam], [10, seam - 60], [41, seam + 150]])[TRUTH]
        places = places + rng.uniform(-1, 1, (600, 2))
        return pd.DataFrame({"lat": places[:, 0], "lon": (places[:, 1] - west) % 360 + west})

    frame = table()
    frame.loc[0] = -25, seam - 0.001
    result = fit_table(frame, 3, n_outliers=1, method=method)
    lon = result.summary["clusters"][result.labels[1]]["numbers"]["lon"]
    assert min(abs(lon["median"] - west), abs(lon["median"] - seam)) < 0.2
    assert (lon["low"], lon["high"]) == pytest.approx((seam - 0.9, west + 0.9), abs=0.1)
    assert [reason["column"] for reason in result.explain(0)] == ["lat"]
    assert "Columns by segment" in result.to_html()
    assert result.model.predict(table()).summary["drift"]["signs"] == []
    moved = result.model.predict(pd.DataFrame({"lat": [-17], "lon": [west + 9]}))
    assert moved.explain(0) == [{"column": "lon", "value": west + 9, "usual": [*lon.values()][::2]}]


@pytest.mark.parametrize(
    ("names", "origin", "is_grid"),
    [
        (["easting", "northing"], 0, True),
        (["X Coordinate", "Y Coordinate"], 0, True),
        (["stop_x_m", "stop_y_m"], 0, True),
        (["x", "y"], 500_000, True),
        (["x", "y"], 0, False),
        (["price_x", "price_y"], 500_000, False),
    ],
)
def test_the_coordinates_of_a_map_share_one_scale(rng, names, origin, is_grid, tmp_path):
    metres = origin + np.c_[rng.lognormal(8, 1, 600), rng.uniform(-300, 300, 600)]
    frame = pd.DataFrame(metres, columns=names).assign(fare=rng.normal(size=600))
    result = fit_table(frame, 4)
    east, north, _ = result.model.scaling.spread
    assert (east == north and not result.summary["transforms"]) == is_grid
    assert repeats(result, frame, tmp_path)
