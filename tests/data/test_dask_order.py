"""Dask partitions that come back in another order, with other rows, or merged with others."""

import gc
import itertools
import os
import pickle

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclust import FuzzyCMeans, GaussianMixture, KMeans, KMedoids, trimmed_cost

pytestmark = pytest.mark.filterwarnings("ignore:Computing mixed collections")

N, M, XY = 12_000, 50, ["x", "y"]
CENTERS = np.array([[0.0, 0.0], [20.0, 0.0], [0.0, 20.0]])
_rng = np.random.default_rng(0)
X = CENTERS[_rng.integers(3, size=N)] + _rng.normal(size=(N, 2))
X[_rng.choice(N, 40, replace=False)] = _rng.uniform(-300, 300, (40, 2))
TABLE = pd.DataFrame(X, columns=XY).assign(
    id=np.arange(N), key=_rng.integers(50, size=N), weight=_rng.integers(1, 5, N)
)


def from_start(m=M):
    return KMeans(3, n_outliers=m, init=CENTERS + 1, max_iter=20)


def permuted(rows):
    return rows.take(np.random.default_rng().permutation(len(rows)), axis=0)


def joined(table=TABLE, method="disk"):
    left = dd.from_pandas(table.drop(columns="y"), 4)
    right = dd.from_pandas(table[["id", "y"]].sample(frac=1, random_state=0), 3, sort=False)
    return left.merge(right, on="id", shuffle_method=method, broadcast=False)


def frame_of(kind, where):
    method, frame = "p2p" if where == "cluster" else "disk", dd.from_pandas(TABLE, 4)
    return {
        "join": lambda: joined(method=method),
        "shuffle": lambda: frame.shuffle("key", shuffle_method=method),
        "set_index": lambda: frame.set_index("key", shuffle_method=method),
        "unseen": lambda: frame.map_partitions(permuted),
        "join and unseen": lambda: joined(method=method).map_partitions(permuted),
    }[kind]()


def assert_same_centres(model, reference):
    assert_allclose(model.inertia_, reference.inertia_, rtol=1e-9)
    assert_allclose(model.cluster_centers_, reference.cluster_centers_, atol=1e-9)


def assert_same_counts(labels, expected):
    for label in range(-1, 3):
        assert (labels == label).sum().compute() == (expected == label).sum()


def by_id(frame, column="label"):
    return frame.compute().sort_values("id")[column].to_numpy()


@pytest.mark.parametrize("kind", ["join", "shuffle", "set_index", "unseen", "join and unseen"])
def test_the_fit_is_that_of_memory_and_labels_stay_with_their_rows(anywhere, kind):
    frame, reference = frame_of(kind, anywhere), from_start().fit(X)
    model = from_start().fit(frame[XY])
    assert_same_centres(model, reference)
    assert_same_counts(model.labels_, reference.labels_)
    labelled = frame.assign(label=model.labels_)
    assert_array_equal(by_id(labelled), reference.labels_)
    assert_array_equal(by_id(labelled[["id", "label"]]), reference.labels_)
    some = labelled[labelled.id < 5000]
    assert_array_equal(by_id(some), reference.labels_[:5000])


def test_predictions_and_what_is_derived_from_them_stay_with_their_rows(anywhere):
    frame, model = frame_of("join and unseen", anywhere), from_start().fit(TABLE[XY])
    labels, scores = model.predict(frame[XY]), model.score_samples(frame[XY])
    frame["label"] = labels
    found = frame.assign(far=(labels == -1).astype(int), distance=-scores).compute()
    assert_array_equal(found.label, model.predict(found[XY]))
    assert_array_equal(found.far, found.label == -1)
    assert_array_equal(found.distance, -model.score_samples(found[XY]))


def test_predictions_for_a_join_compute_nothing():
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    model, frame = from_start().fit(TABLE[XY]), joined()
    with dask.config.set(scheduler=refuse):
        labelled = frame.assign(label=model.predict(frame[XY]))
    assert_array_equal(by_id(labelled), model.labels_)


def test_labels_refuse_a_frame_that_they_cannot_be_matched_with():
    frame = joined()
    model = from_start().fit(frame[XY])
    for other in (frame.compute(), frame.persist()):
        with pytest.raises(ValueError, match="Assign them to that frame"):
            other.assign(label=model.labels_)


BY_POSITION = {
    "set in pandas": lambda frame, values: frame.compute().__setitem__("new", values),
    "compute both": dask.compute,
    "compute": lambda frame, values: values.compute(),
    "list": lambda frame, values: list(values),
    "persist both": lambda frame, values: dask.persist(frame, values)[1].compute(),
    "pickle": lambda frame, values: pickle.loads(cloudpickle.dumps(values)).compute(),
    "derive": lambda frame, values: np.where(np.abs(values)[:, None] > 1, 0, 1).compute(),
}


@pytest.mark.parametrize("way", BY_POSITION)
@pytest.mark.parametrize("kind", ["join", "shuffle", "set_index"])
def test_results_for_rows_without_an_order_are_never_listed(kind, way):
    frame = frame_of(kind, "threads")
    model = from_start().fit(frame[XY])
    for values in (model.labels_, model.predict(frame[XY]), model.score_samples(frame[XY])):
        with pytest.raises(ValueError, match=r"frame\.assign.*persist"):
            BY_POSITION[way](frame, values)


def test_nor_are_tables_of_results_or_those_of_an_array(anywhere):
    frame = frame_of("join", anywhere)
    model, fuzzy = from_start().fit(TABLE[XY]), FuzzyCMeans(3, random_state=0).fit(TABLE[XY])
    for values in (
        model.transform(frame[XY]),
        model.transform(frame[XY]).argmin(axis=1),
        *model.nearest_centers(frame[XY]),
        fuzzy.predict_proba(frame[XY]),
        from_start().fit(frame[XY].to_dask_array()).labels_,
    ):
        with pytest.raises(ValueError, match="persist"):
            dask.compute(frame, values)
        with pytest.raises(ValueError, match="persist"):
            frame.assign(new=values)


def test_a_persisted_join_has_positions(anywhere):
    frame = frame_of("join", anywhere).persist()
    found, labels = dask.compute(frame, from_start().fit(frame[XY]).labels_)
    assert_array_equal(labels, from_start().fit(X).labels_[found.id])


def test_functions_of_several_results_stay_with_their_rows():
    frame = frame_of("join and unseen", "threads")
    model = KMeans(3, n_outliers=M, metric="cosine", random_state=0).fit(TABLE[XY])
    labels, scores = model.predict(frame[XY]), model.score_samples(frame[XY])
    found = frame.assign(score=scores, odd=(labels > 0) & (np.exp(scores) < 0.999)).compute()
    assert_array_equal(found.score, model.score_samples(found[XY]))
    assert_array_equal(found.odd, (model.predict(found[XY]) > 0) & (np.exp(found.score) < 0.999))


def test_distances_from_a_join_can_be_clustered_in_turn():
    first = from_start().fit(TABLE[XY])
    start = first.transform(TABLE[XY][:3])
    model, reference = (
        KMeans(3, init=start).fit(first.transform(rows)) for rows in (joined()[XY], TABLE[XY])
    )
    assert_same_centres(model, reference)


def test_labels_of_an_ordered_frame_go_to_another_by_position():
    frame = dd.from_pandas(TABLE, 4)
    labels, expected = from_start().fit(frame[XY].persist()).labels_, from_start().fit(X).labels_
    assert_array_equal(by_id(frame.assign(label=labels)), expected)
    assert_array_equal(TABLE.assign(label=labels).label, expected)


@pytest.mark.parametrize("kind", ["join", "set_index"])
def test_a_seed_repeats_the_fit(kind):
    def fit():
        table = dd.from_pandas(TABLE, 4).map_partitions(permuted)
        frame = joined().map_partitions(permuted)
        if kind == "set_index":
            frame = table.set_index("key", divisions=[0, 10, 30, 49])
        return KMeans(7, n_outliers=M, max_iter=2, random_state=0).fit(frame[XY])

    assert_array_equal(fit().cluster_centers_, fit().cluster_centers_)


def test_a_sorted_frame_keeps_its_row_numbers():
    table = TABLE[:600].assign(id=lambda rows: -rows.id)
    frame, rows = dd.from_pandas(table, 3), X[:600][::-1]
    for ordered in (frame.set_index("id"), frame.sort_values("id")):
        model = KMedoids(3, n_outliers=5, random_state=0).fit(ordered[XY])
        assert_array_equal(rows[model.medoid_indices_], model.cluster_centers_)


def test_arrays_may_be_reordered_too(anywhere):
    arrays = da.from_array(X, (3000, 2)).map_blocks(permuted), joined()[XY].to_dask_array()
    reference = from_start().fit(X)
    for rows in arrays:
        model = from_start().fit(rows)
        assert_same_centres(model, reference)
        assert_same_counts(model.labels_, reference.labels_)


def test_a_mixture_of_reordered_rows():
    frame = frame_of("unseen", "threads")
    model, reference = (
        GaussianMixture(3, n_outliers=M, means_init=CENTERS, random_state=0).fit(rows)
        for rows in (frame[XY], X)
    )
    assert_allclose(model.means_, reference.means_, atol=1e-3)
    assert_array_equal(by_id(frame.assign(label=model.labels_)), reference.labels_)


@pytest.mark.parametrize("kind", ["join", "unseen"])
def test_exactly_m_of_many_tied_rows_are_dropped(anywhere, kind):
    table = TABLE.assign(x=np.resize([-1.0, 0.0, 1.0], N), y=0.0)
    frame = joined(table) if kind == "join" else dd.from_pandas(table, 4)
    frame = frame.map_partitions(permuted)
    model = KMeans(1, n_outliers=3001, init=[[0.0, 0.0]], max_iter=3).fit(frame[XY])
    assert (model.labels_ == -1).sum().compute() == 3001
    found = frame.assign(label=model.labels_).compute()
    distances = np.abs(found.x - model.cluster_centers_[0, 0])
    assert (found.label == -1).sum() == 3001
    assert distances[found.label == -1].min() >= distances[found.label == 0].max()


@pytest.mark.parametrize("kind", ["join and unseen", "set_index", "unseen"])
def test_a_column_of_weights_stays_with_its_rows(anywhere, kind):
    frame, reference = frame_of(kind, anywhere), from_start().fit(X, sample_weight=TABLE.weight)
    model = from_start().fit(frame[XY], sample_weight=frame.weight)
    assert_same_centres(model, reference)
    assert_array_equal(by_id(frame.assign(label=model.labels_)), reference.labels_)
    assert_same_counts(model.labels_, reference.labels_)


@pytest.mark.parametrize(
    ("kind", "message"),
    [("join", "no fixed order"), ("set_index", "no fixed order"), ("unseen", "weights")],
)
def test_weights_by_position_are_refused_for_rows_without_an_order(kind, message):
    with pytest.raises(ValueError, match=message):
        from_start().fit(frame_of(kind, "threads")[XY], sample_weight=TABLE.weight.to_numpy())


@pytest.mark.parametrize("change", ["noise", "one value", "swapped columns"])
def test_changed_rows_are_an_error_at_the_next_pass(change):
    def unsteady(rows):
        rows, reading = rows.copy(), next(readings)
        if change == "noise":
            rows += np.random.default_rng(reading).normal(size=rows.shape)
        elif reading and change == "one value":
            rows[77, 1] = np.nextafter(rows[77, 1], np.inf)
        elif reading:
            rows[77] = rows[77, ::-1]
        return rows

    readings = itertools.count()
    last = da.from_array(X[9000:], -1).map_blocks(unsteady, meta=X[:0])
    with pytest.raises(ValueError, match="Rows 9000 to 11999 of X changed between two passes"):
        from_start().fit(da.concatenate([da.from_array(X[:9000], -1), last]))
    assert next(readings) == 2


def test_a_join_runs_once_and_leaves_no_file(tmp_path):
    def counted(part):
        runs.append(len(part))
        return part

    runs, frame = [], joined()[XY]
    with dask.config.set(temporary_directory=tmp_path):
        model = from_start().fit(frame.map_partitions(counted, meta=frame._meta))
    gc.collect()
    assert sum(runs) == N == len(model.labels_)
    assert not list(tmp_path.glob("fastclust*"))


def test_a_join_that_is_scaled_by_its_own_moments():
    """Sums over rows in another order round differently, so no two computations agree."""
    rows = joined()[XY].map_partitions(permuted)
    model = KMeans(3, n_outliers=M, random_state=0).fit((rows - rows.mean()) / rows.std())
    scaled = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    assert model.inertia_ == pytest.approx(trimmed_cost(scaled, model.cluster_centers_, M))


@pytest.fixture
def parquet(tmp_path):
    """Nine files of which few columns are used, so that Dask merges partitions."""
    table = TABLE.assign(**{f"unused{i}": 0.0 for i in range(12)})
    table.loc[::7, "x"] = np.nan
    table.loc[:1500, "x"] = np.nan  # a whole file
    dd.from_pandas(table, 9).to_parquet(tmp_path / "rows")
    return dd.read_parquet(tmp_path / "rows"), table.dropna()


@pytest.mark.parametrize("values", [lambda rows: rows, lambda rows: rows.round()])
def test_the_recipe_after_reading_some_columns_of_parquet(anywhere, parquet, values):
    frame, table = values(parquet[0][XY].dropna()), values(parquet[1][XY])
    model, reference = from_start(500).fit(frame), from_start(500).fit(table)
    assert_array_equal(model.labels_.compute(), reference.labels_)
    assert_array_equal(frame.assign(label=model.labels_).compute().label, reference.labels_)


def test_the_recipe_after_joining_parquet_files(anywhere, parquet):
    files, table = parquet
    frame = files[["id", "x"]].dropna().merge(files[["id", "y"]], on="id")
    model, reference = from_start().fit(frame[XY]), from_start().fit(table[XY])
    assert_array_equal(by_id(frame.assign(label=model.labels_)), reference.labels_)


@pytest.mark.parametrize("kind", ["join and unseen", "set_index", "unseen"])
def test_a_worker_is_lost_in_the_middle_of_a_fit(own_client, monkeypatch, kind):
    def interrupted(futures, *args, **kwargs):
        results = gather(futures, *args, **kwargs)
        if next(rounds) == 6:
            holding = {address: len(keys) for address, keys in client.has_what().items()}
            address = max(holding, key=holding.get)
            [pid] = [w.pid for w in client.cluster.workers.values() if w.worker_address == address]
            os.kill(pid, 9)
        return results

    client, gather, rounds = own_client, own_client.gather, itertools.count()
    with client.as_current():  # a worker cannot be restarted while the settings hold a client
        frame, reference = frame_of(kind, "cluster"), from_start(400).fit(X)
        with monkeypatch.context() as patch:
            patch.setattr(client, "gather", interrupted)
            model = from_start(400).fit(frame[XY])
        assert next(rounds) > 9
        assert_same_centres(model, reference)
        assert_array_equal(by_id(frame.assign(label=model.labels_)), reference.labels_)
