"""The promises that hold for every estimator."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import ClusterMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import has_fit_parameter

import fastclust
from reference import naive

EXPORTED = {name: getattr(fastclust, name) for name in fastclust.__all__}
ESTIMATORS = [n for n, v in EXPORTED.items() if isinstance(v, type) and issubclass(v, ClusterMixin)]
WITHOUT_NEAREST_CENTRE = {"GaussianMixture", "KernelKMeans", "SpectralClustering"}
POWER_ONE = {"KMedian", "KMedianPTAS", "KMedoids"}
GROUPS = np.arange(300) // 100

pytestmark = pytest.mark.filterwarnings("ignore:.*tight group")
with_centres = pytest.mark.parametrize("name", sorted({*ESTIMATORS} - WITHOUT_NEAREST_CENTRE))
with_weights = pytest.mark.parametrize(
    "name", [name for name in ESTIMATORS if has_fit_parameter(EXPORTED[name], "sample_weight")]
)


@pytest.fixture(params=ESTIMATORS)
def name(request):
    return request.param


def make(name, k=3, m=0, seed=0):
    return EXPORTED[name](k, n_outliers=m, random_state=seed)


def test_scikit_learn_checks(name):
    reason = "Random draws differ between weights and repeated rows."
    expected = {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        check_estimator(EXPORTED[name](2), expected_failed_checks=expected)


@pytest.mark.parametrize("seed", range(3))
def test_an_outlier_takes_no_centre(name, three_groups, seed):
    X = np.vstack([three_groups, [999, 999]])
    model = make(name, 3, 1, seed).fit(X)
    assert naive.same_partition(model.labels_, np.append(GROUPS, -1))
    assert model.score_samples(X).argmin() == 300
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_two_percent_of_junk(name, three_groups):
    X = np.vstack([three_groups, np.random.default_rng(0).uniform(-1e3, 1e3, (6, 2))])
    model = make(name, 3, 0.02).fit(X)
    assert model.n_outliers_ == 6
    assert naive.same_partition(model.labels_, np.append(GROUPS, [-1] * 6))


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("f4", 1, 1e5),
        ("f8", 1, 1.7e9),
        ("f8", 1e-30, 0),
        ("f8", 1e30, 0),
        ("f4", 1e-30, 0),
        ("f4", 1e30, 0),
    ],
)
def test_shifting_scaling_and_rotating(name, three_groups, dtype, scale, offset):
    X = (three_groups @ [[0.6, 0.8], [-0.8, 0.6]] * scale + offset).astype(dtype)
    model = make(name).fit(X)
    assert naive.same_partition(model.labels_, GROUPS)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(("dtype", "far"), [("f4", 1e8), ("f8", 1e15)])
@pytest.mark.parametrize(("k", "m"), [(3, 1), (4, 0)])
def test_one_extreme_row(name, three_groups, dtype, far, k, m):
    X = np.vstack([three_groups, [far, far]]).astype(dtype)
    assert naive.same_partition(make(name, k, m).fit(X).labels_[:300], GROUPS)


@with_centres
def test_moving_an_outlier_farther_moves_no_centre(name, three_groups):
    near, far = (make(name, 3, 1).fit(np.vstack([[at, at], three_groups])) for at in (1e3, 1e30))
    np.testing.assert_allclose(near.cluster_centers_, far.cluster_centers_, atol=1e-9)


@with_centres
@pytest.mark.parametrize(("n", "dtype"), [(400, "f4"), (400, "f8"), (50_000, "f8")])
def test_centres_labels_and_cost_agree(name, n, dtype):
    X = np.random.default_rng(0).normal(size=(n, 4)).astype(dtype)
    nearest = {"refine": True} if name == "BisectingKMeans" else {}  # or rows follow the splits
    model = make(name, 5, 17).set_params(**nearest).fit(X)
    labels, cost, _ = naive.evaluate(X, model.cluster_centers_, 17, 1 if name in POWER_ONE else 2)
    np.testing.assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(cost, rel=1e-9)
    assert set(labels) == {-1, 0, 1, 2, 3, 4}
    table = naive.distances(X, model.cluster_centers_)
    assert model.threshold_ == pytest.approx(table.min(axis=1)[labels >= 0].max(), rel=1e-12)
    np.testing.assert_allclose(model.transform(X), table, rtol=1e-6)


def test_a_label_does_not_depend_on_its_batch(name):
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = make(name, 4, 10).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    rows = np.argsort(model.score_samples(X))[:30]
    assert [model.predict(X[[row]])[0] for row in rows] == model.labels_[rows].tolist()
    assert model.predict(np.vstack([X, [1e12] * 3])).tolist() == [*model.labels_, -1]


@pytest.mark.parametrize(("fitted", "asked"), [("f4", "f8"), ("f8", "f4")])
def test_the_other_float_width(name, three_groups, fitted, asked):
    model = make(name).fit(three_groups.astype(fitted))
    np.testing.assert_array_equal(model.predict(three_groups.astype(asked)), model.labels_)


def test_awkward_arrays(name, three_groups):
    X = np.round(three_groups * 10)
    expected, locked = make(name, 3, 4).fit(X).labels_, X.copy()
    locked.flags.writeable = False
    strided = X.repeat(2, axis=1)[:, ::2]
    forms = [locked, np.asfortranarray(X), strided, X.astype(int), X.astype(">f8"), X.tolist()]
    for form in [*forms, pd.DataFrame(X, columns=["a", "b"]), pl.DataFrame(X, orient="row")]:
        np.testing.assert_array_equal(make(name, 3, 4).fit(form).labels_, expected)
    np.testing.assert_array_equal(
        make(name).fit(X > 50).labels_, make(name).fit(1.0 * (X > 50)).labels_
    )


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("copies", [1, 40])
def test_not_a_number(name, three_groups, value, word, copies):
    X = np.tile(three_groups, (copies, 1))
    X[-1, 1] = value
    with pytest.raises(ValueError, match=f"{word} at row {len(X) - 1}, column 1"):
        make(name).fit(X)


@with_centres
def test_no_cluster_is_empty(name):
    X = np.random.default_rng(0).normal(size=(20, 3))
    assert len(set(make(name, 15).fit(X).labels_)) == 15


def test_few_distinct_rows(name):
    X = np.tile([[0.0, 1.0], [5.0, 5.0]], (100, 1))
    with pytest.warns(ConvergenceWarning, match="distinct"):
        model = make(name, 5).fit(X)
    assert naive.same_partition(model.labels_, np.arange(200) % 2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_all_distances_tie(name):
    lattice = np.indices((9, 9)).reshape(2, -1).T
    assert (make(name, 3, 7).fit(lattice).labels_ < 0).sum() == 7
    labels = make(name, 2, 7).fit(np.ones((40, 2))).labels_
    assert np.flatnonzero(labels < 0).tolist() == list(range(33, 40))


@pytest.mark.parametrize(
    ("n", "d", "k", "m"), [(1, 1, 1, 0), (1, 3, 1, 0), (30, 1, 2, 1), (6, 2, 6, 0), (9, 2, 2, 7)]
)
def test_smallest_problems(name, n, d, k, m):
    labels = make(name, k, m).fit(np.random.default_rng(0).normal(size=(n, d))).labels_
    assert (labels < 0).sum() == m
    assert set(labels) - {-1} == set(range(k))


@with_weights
def test_rows_without_weight_count_for_nothing(name, three_groups):
    X = np.vstack([three_groups, np.random.default_rng(0).normal(500, 50, (200, 2))])
    model = make(name).fit(X, sample_weight=np.arange(500) < 300)
    assert naive.same_partition(model.labels_[:300], GROUPS)


@with_weights
def test_outliers_are_counted_in_weight(name, three_groups):
    X, weights = np.vstack([three_groups, [999, 999]]), np.append(np.full(300, 2), 5)
    model = make(name, 3, 5).fit(X, sample_weight=weights)
    assert naive.same_partition(model.labels_, np.append(GROUPS, -1))


@with_weights
@pytest.mark.parametrize("weights", [[-1.0] + [1.0] * 299, [np.nan] * 300, [0] * 300, [1, 2]])
def test_bad_weights(name, three_groups, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        make(name).fit(three_groups, sample_weight=weights)


@pytest.mark.parametrize(
    ("k", "m", "word"),
    [(k, 0, "n_clusters|n_components") for k in (0, 301, 2.5, 10**12, "3")]
    + [(3, m, "n_outliers") for m in (-1, 298, 300, 1.0, 5.0, np.nan, "some", None, True)],
)
def test_impossible_requests(name, three_groups, k, m, word):
    with pytest.raises((ValueError, TypeError), match=word):
        make(name, k, m).fit(three_groups)


def test_no_rows(name):
    with pytest.raises(ValueError, match="0 sample"):
        make(name).fit(np.empty((0, 2)))


def test_a_failed_fit_loses_nothing(name, three_groups):
    model = make(name).fit(three_groups)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((9, 5), np.nan))
    np.testing.assert_array_equal(model.predict(three_groups), model.labels_)


def test_one_seed_one_result_whatever_the_threads(name):
    X = np.random.default_rng(0).standard_t(3, size=(9000, 3))
    before, most = X.copy(), numba.get_num_threads()

    def fit(threads):
        numba.set_num_threads(threads)  # for the calling thread only
        model = make(name, 6, 40).fit(X)
        return model.labels_, model.score_samples(X[:50])

    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_equal(*pool.map(fit, [1, most]))
    np.testing.assert_array_equal(X, before)


def test_a_seed_leaves_the_global_random_state_untouched(name, three_groups):
    state = np.random.get_state()  # noqa: NPY002
    make(name, 3, 2).fit(three_groups)
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


def test_no_seed_follows_the_global_one(name):
    X, labels = np.random.default_rng(0).normal(size=(120, 6)), []
    for seed in (None, np.random.RandomState(5)):
        np.random.seed(5)  # noqa: NPY002
        labels.append(make(name, 9, 2, seed).fit_predict(X))
    np.testing.assert_array_equal(*labels)


@pytest.mark.parametrize("seed", range(4))
def test_clear_clusters_get_the_same_labels_in_any_form(name, seed):
    k, rng = 3 + seed, np.random.default_rng(seed)
    X = rng.uniform(-10, 10, (k, 10))[rng.integers(k, size=150)] + rng.normal(size=(150, 10))
    forms = [X, X.astype("f4")]
    if get_tags(make(name)).input_tags.sparse:
        forms += [sparse.csr_array(form) for form in forms]
    weights = rng.random(150) if seed > 1 else None
    first, *others = (make(name, k, seed % 2, seed).fit_predict(A, None, weights) for A in forms)
    for labels in others:
        np.testing.assert_array_equal(labels, first)


def test_fit_predict_takes_weights_by_position(name, three_groups):
    X, weights = np.vstack([three_groups, [[999, 999]] * 50]), np.arange(350) < 300
    assert naive.same_partition(make(name).fit_predict(X, None, weights)[:300], GROUPS)


@with_centres
def test_a_model_from_centres_predicts_and_can_be_saved(name, three_groups, tmp_path):
    fitted = make(name, 3, 6).fit(three_groups)
    model = EXPORTED[name].from_centers(fitted.cluster_centers_, fitted.threshold_)
    assert not np.shares_memory(model.cluster_centers_, fitted.cluster_centers_)
    fastclust.save(model, tmp_path / "model.npz")
    for rebuilt in (model, fastclust.load(tmp_path / "model.npz")):
        assert rebuilt.n_clusters == 3
        for method in ("predict", "transform", "score_samples", "predict_proba"):
            if hasattr(fitted, method):
                answers = (getattr(one, method)(three_groups) for one in (rebuilt, fitted))
                np.testing.assert_array_equal(*answers)
    assert EXPORTED[name].from_centers([[0.0], [4.0]]).score([[1.0], [5.0]]) == -2


def test_in_a_pipeline_a_search_and_a_pickle(name, three_groups):
    frame = pd.DataFrame(three_groups, columns=["a", "b"])
    pipeline = make_pipeline(StandardScaler(), make(name)).set_output(transform="pandas")
    grid = {f"{name.lower()}__n_outliers": [0, 0.2]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=2, error_score="raise")
    order = np.random.default_rng(0).permutation(300)
    best = search.fit(frame.iloc[order], GROUPS[order]).best_estimator_
    assert best[-1].feature_names_in_.tolist() == ["a", "b"]
    assert naive.same_partition(pickle.loads(pickle.dumps(best)).predict(frame), GROUPS)
    with pytest.raises(ValueError, match="feature names"):
        clone(best[-1]).fit(frame).predict(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("name", "parameter"), [("FuzzyCMeans", "init"), ("GaussianMixture", "init_params")]
)
def test_random_starts_on_equal_rows_are_parted(name, parameter):
    X = np.repeat([[0.0], [5.0], [10.0]], 20, axis=0)
    for seed in range(5):
        model = make(name, seed=seed).set_params(**{parameter: "random"}).fit(X)
        assert naive.same_partition(model.labels_, np.arange(60) // 20)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@with_centres
@pytest.mark.parametrize("k", [1, 3])
def test_a_cost_that_overflows_ends_in_an_error(name, three_groups, k):
    with pytest.raises(ValueError, match="overflow"):
        make(name, k, 0.01).fit(three_groups * 1e120, sample_weight=np.full(300, 1e200))
