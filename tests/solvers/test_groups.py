"""GroupedKMeans, against plain NumPy and against a fit of each group on its own."""

import datetime
import decimal
import pickle
import tracemalloc
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

import fastclust
from fastclust import GroupedKMeans, KMeans
from fastclust.data import InMemory
from fastclust.engine.problem import Problem
from fastclust.estimators.grouped import _lift
from fastclust.solvers import column
from fastclust.solvers.groups import plan, rows, solver
from fastclust_kernels.runtime import threads
from reference.brute import trimmed

pytestmark = pytest.mark.filterwarnings("ignore::fastclust.TightGroupWarning")
FITTED = "cluster_centers_", "inertia_", "threshold_", "n_outliers_"


def ragged(sizes, d, k=4, spread=3.0, seed=0):
    """Rows around k centres for each group, in random order, and their groups."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centers = spread * rng.normal(size=(len(sizes), k, d))
    return centers[ids, rng.integers(k, size=len(ids))] + rng.normal(size=(len(ids), d)), ids


def assert_same(a, b, which=slice(None)):
    for name in FITTED:
        np.testing.assert_array_equal(getattr(a, name)[which], getattr(b, name))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("n_outliers", [0, 2, 0.1])
@pytest.mark.parametrize("weighing", ["unit", "whole", "fractional"])
def test_the_attributes_are_what_the_centres_give(dtype, d, n_outliers, weighing, monkeypatch):
    monkeypatch.setattr(plan, "GIANT", 5e6)
    monkeypatch.setattr("fastclust.thresholds.centers.may_need_lifting", lambda *_: True)
    X, ids = ragged([1, 2, 4, 5, 30, 200, 4500, 9000], d)
    X, rng = X.astype(dtype), np.random.default_rng(0)
    w = {"unit": 1, "whole": rng.integers(1, 4, len(X)), "fractional": rng.random(len(X))}[weighing]
    w = w * np.where(ids > 3, rng.random(len(X)) > 0.1, 1.0) if weighing != "unit" else ids**0.0
    model = GroupedKMeans(4, n_outliers, random_state=0).fit(X, sample_weight=w, groups=ids)
    assert model.cluster_centers_.dtype == dtype
    predicted = model.predict(X, groups=ids)
    for group, centers in enumerate(model.cluster_centers_.astype(np.float64)):
        own, labels, k = ids == group, model.labels_[ids == group], min(4, (ids == group).sum())
        assert np.isfinite(centers[:k]).all() and np.isnan(centers[k:]).all()
        table = np.linalg.norm(X[own, None] - centers[:k], axis=2)
        distances, m = table.min(axis=1), model.n_outliers_[group]
        assert model.inertia_[group] == pytest.approx(trimmed(distances**2, w[own], m))
        np.testing.assert_array_equal(labels[labels >= 0], table.argmin(axis=1)[labels >= 0])
        assert w[own][labels < 0].sum() <= m + 1e-9
        limit = model.threshold_[group]
        if n_outliers:
            problem = Problem(InMemory(X[own], w[own]), k, float(m))
            assert limit == pytest.approx(_lift(problem, problem.evaluate(centers[:k])), rel=1e-4)
            assert limit >= distances[(labels >= 0) & (w[own] > 0)].max() * (1 - 1e-9)
        clear = ~np.isclose(distances, limit)
        expected = np.where(distances > limit, -1, table.argmin(axis=1))
        np.testing.assert_array_equal(predicted[own][clear], expected[clear])


@pytest.mark.parametrize("giant", [5e3, np.inf])
@pytest.mark.parametrize("n_outliers", [0.001, 0.05])
def test_the_thresholds_of_small_wide_groups_hold_for_new_rows(n_outliers, giant, monkeypatch):
    monkeypatch.setattr(plan, "GIANT", giant)
    X, ids = ragged([500] * 12, 100, k=20)
    stack = X[np.argsort(ids, kind="stable")].reshape(12, 500, 100)
    model = GroupedKMeans(20, n_outliers, random_state=0).fit(stack[:, :300])
    assert (model.predict(stack[:, 300:]) < 0).mean() <= 2 * n_outliers + 0.01
    assert (model.predict(stack[:, 300:] + 3) < 0).all()


@pytest.mark.parametrize(
    ("k", "size", "m"), [(3, 60, 0), (8, 400, 0), (8, 400, 10), (100, 9000, 0)]
)
def test_it_costs_little_more_than_a_loop(k, size, m):
    X, ids = ragged([size] * (2 if k > 8 else 12), 3, k, spread=8)
    X[:: 50 if m else len(X)] *= 9
    cost = GroupedKMeans(k, m, random_state=0).fit(X, groups=ids).inertia_.sum()
    fits = (KMeans(k, n_outliers=m, random_state=0).fit(X[ids == g]) for g in np.unique(ids))
    assert cost < 1.02 * sum(model.inertia_ for model in fits)


def test_a_sample_misses_no_small_far_cluster():
    X = np.random.default_rng(0).normal(size=(4, 40_000, 2))
    X[:, 777:780] += 1000
    assert (GroupedKMeans(3, random_state=0).fit(X).inertia_ < 1e5).all()


def test_a_sample_misses_no_distinct_row():
    X = np.zeros((1, 20_000, 2))
    X[0, ::2], X[0, 3] = 10, 5
    model = GroupedKMeans(4, random_state=0).fit(X)
    np.testing.assert_array_equal(np.sort(model.cluster_centers_[0, :, 0]), [0, 5, 10, np.nan])


@pytest.mark.parametrize("m", [0, 3])
def test_one_column_is_exact(m, monkeypatch):
    monkeypatch.setattr(plan, "LONG_COLUMN", 300)
    X, ids = ragged([40, 41, 200, 300], 1)
    w = np.random.default_rng(0).integers(0, 4, len(X))
    model = GroupedKMeans(7, m).fit(X + 1e9, sample_weight=w, groups=ids)
    for group, centers in enumerate(model.cluster_centers_):
        alone = KMeans(7, n_outliers=m).fit(X[ids == group] + 1e9, sample_weight=w[ids == group])
        np.testing.assert_array_equal(centers, alone.cluster_centers_)


def test_beyond_reach_the_kept_values_are_clustered_exactly(monkeypatch):
    X = np.random.default_rng(0).standard_t(3, (6, 300, 1))
    exact = GroupedKMeans(6, 5).fit(X)
    monkeypatch.setattr(column, "_ENTRIES", 0)
    model = GroupedKMeans(6, 5, random_state=0).fit(X)
    assert (np.diff(model.cluster_centers_, axis=1) > 0).all()
    assert (exact.inertia_ <= model.inertia_ * (1 + 1e-12)).all()
    assert model.inertia_.sum() < 1.05 * exact.inertia_.sum()


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("m", [0, 2])
def test_a_group_depends_on_no_other_nor_on_the_threads(d, m, monkeypatch):
    monkeypatch.setattr(plan, "GIANT", 5e6)
    X, ids = ragged([3, 50, 70, 5000, 9000], d, k=9)
    w = np.where(ids == 2, np.random.default_rng(0).random(len(X)), 1.0)
    model = GroupedKMeans(5, m, random_state=1)
    with threads.divided_into(3):
        together = clone(model).fit(X, sample_weight=w, groups=ids)
    for group in range(5):
        own = ids == group
        with threads.serial():
            model.fit(X[None, own], sample_weight=w[own] if group == 2 else None)
        assert_same(together, model, [group])
        np.testing.assert_array_equal(together.labels_[own], model.labels_[0])


def test_only_a_giant_group_takes_the_ordinary_search(monkeypatch):
    sizes, search = [], solver.search

    def watched(problem, *args, **kwargs):
        sizes.append(problem.data.shape[0])
        return search(problem, *args, **kwargs)

    monkeypatch.setattr(solver, "search", watched)
    X, ids = ragged([100] * 50 + [300_000], 48)
    GroupedKMeans(4, random_state=0).fit(X, groups=ids)
    assert sizes == [300_000]


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i2", ">f8"])
def test_any_strides_and_types(dtype, monkeypatch):
    monkeypatch.setattr(rows, "_CONVERTED_VALUES", 500)
    base = (9 * np.random.default_rng(0).normal(size=(60, 12, 6))).astype(dtype)
    views = (
        base.transpose(1, 0, 2),
        base[::-7, ::-1, ::-2],
        base.T,
        np.broadcast_to(base[0], (3, 12, 6)),
    )
    for view in views:
        model = GroupedKMeans(3, 1, random_state=0).fit(view)
        plain = clone(model).fit(np.array(view, model.cluster_centers_.dtype, order="C"))
        assert_same(model, plain)
        assert model.labels_.shape == view.shape[:2]
        np.testing.assert_array_equal(model.predict(view), plain.predict(view))
    matrix, ids = base[::-1, :, 0].T, np.arange(12) % 2
    assert_same(model.fit(matrix, groups=ids), plain.fit(np.stack([matrix[::2], matrix[1::2]])))


def test_a_view_is_not_copied():
    view = np.random.default_rng(0).normal(size=(500, 100, 32)).transpose(1, 0, 2)
    GroupedKMeans(2).fit(view[:2])
    tracemalloc.start()
    with threads.serial():
        GroupedKMeans(2).fit(view).predict(view)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < view.nbytes / 5


def test_the_groups_of_a_stack_may_share_weights():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(5, 40, 2)), rng.random(40)
    model = GroupedKMeans(3, 2, random_state=0)
    assert_same(clone(model).fit(X, sample_weight=w), model.fit(X, None, np.tile(w, (5, 1))))


@pytest.mark.parametrize("d", [1, 2])
def test_few_rows(d):
    X = np.repeat([[7.0], [7], [7], [1], [2], [1], [1], [2], [4], [8], [99]], d, axis=1)
    model = GroupedKMeans(3, n_outliers=100).fit(X, groups=list("aaabbbccccc"))
    assert np.isnan(model.cluster_centers_[:, :, 0]).sum(axis=1).tolist() == [2, 1, 0]
    assert model.n_outliers_.tolist() == [0, 0, 2] and not model.inertia_.any()
    assert (model.labels_ < 0).tolist()[:6] == [False] * 6 and (model.labels_ < 0).sum() == 2
    model.fit(X[None, 6:], sample_weight=[0.5, 0.25, 0.125, 2, 1])
    assert model.n_outliers_.tolist() == [0.375] and (model.labels_ >= 0).sum() >= 3


def test_absurdly_far_outliers():
    X = np.random.default_rng(0).normal(size=(40, 12, 2))
    X[:, :3] *= 1e250
    whole = np.square(X[:, 3:] - X[:, 3:].mean(axis=1, keepdims=True)).sum(axis=(1, 2))
    assert (GroupedKMeans(2, 3, random_state=0).fit(X).inertia_ < whole).all()


DAY = datetime.date(2024, 1, 1)
KEYS = {
    "small": np.array([2, 0, 5, 1], np.uint8),
    "large": np.array([2**62 + 1, -5, 2**62, 7]),
    "huge": [2**64 + 1, 2**64, -1, 3],
    "floats": np.array([0.5, -np.inf, 0.0, 9.0], np.float32),
    "text": np.array(["b", "a", "ab", "longer"]),
    "bytes": np.array([b"b", b"a", b"ab", b"c"]),
    "days": np.datetime64("2024-01-01") + np.array([3, 1, 2, 0]),
    "mixed": [1, "1", (1, "a"), (DAY, 2.5)],
    "objects": [decimal.Decimal("0.1"), uuid.UUID(int=5), datetime.timedelta(1), DAY],
    "instants": [np.datetime64(5, "ns"), datetime.time(3), b"x", np.timedelta64(1, "D")],
    "category": pd.Series(["x", "z", "y", "w"], dtype="category"),
    "zoned": pd.Series(pd.date_range("2024", periods=4, tz="Asia/Tokyo")),
    "columns": pd.DataFrame({"shop": list("aabb"), "till": [1, 2, 1, 2]}),
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_of_any_type_predict_pickle_and_save(kind, tmp_path):
    def pick(which):
        keys = KEYS[kind]
        return [keys[i] for i in which] if isinstance(keys, list) else keys.take(which, axis=0)

    X, ids = ragged([1, 20, 30, 9], 2)
    seen = ids < 3
    model = GroupedKMeans(2, random_state=0).fit(X[seen], groups=pick(ids[seen]))
    expected = np.full(len(X), -1)
    expected[seen] = clone(model).fit_predict(X[seen], groups=ids[seen])
    fastclust.save(model, tmp_path / "model.npz")
    for each in model, pickle.loads(pickle.dumps(model)), fastclust.load(tmp_path / "model.npz"):
        np.testing.assert_array_equal(each.predict(X, groups=pick(ids)), expected)
        assert each.groups_.tolist() == model.groups_.tolist() and len(each.groups_) == 3


def test_equal_keys_match_across_types():
    X, days = np.zeros((2, 1)), np.array(["2024-01-02", "2024-01-01"], "M8[D]")
    for fitted, given in [
        ([1, 0], np.array([-0.0, np.nan])),
        (np.array(["a", "b"]), pd.Series(["b", None])),
        (days, np.array(["2024-01-01", "NaT"], "M8[ns]")),
        (days, [DAY, None]),
        (days, [np.datetime64("2024-01-01"), "2024-01-01"]),
        ([DAY, DAY], days[::-1]),
        (np.array([2**60, 5]), pd.Series([2**60, None], dtype="Int64")),
    ]:
        model = GroupedKMeans(1).fit(X, groups=fitted)
        assert model.predict(X, groups=given).tolist() == [0, -1]
    assert GroupedKMeans(1).fit(X, groups=["b", "a"]).groups_.tolist() == ["a", "b"]


def test_a_frame_keeps_its_names():
    frame = pd.DataFrame({"x": [0.0, 1, 5], "y": [1, 2, 3]})
    model = GroupedKMeans(2).fit(frame, groups=[0, 0, 1])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["y", "x"]], groups=[0, 0, 1])


def spoilt(array, at, value):
    array = np.array(array, type(value) if value is not None else object)
    array[at] = value
    return array


ROWS, IDS = np.arange(12.0).reshape(6, 2), list("ababab")
STACK = ROWS.reshape(2, 3, 2)


@pytest.mark.parametrize(
    ("X", "given", "message"),
    [
        (spoilt(ROWS, (3, 1), np.nan), {"groups": IDS}, "NaN at row 3 of group 'b', column 1"),
        (spoilt(STACK, (1, 2, 0), np.inf), {}, "infinity at row 2 of group 1, column 0"),
        (np.ma.masked_equal(STACK, 3), {}, "NaN at row 1 of group 0, column 1"),
        (ROWS, {"groups": IDS, "sample_weight": [1, 1, 1, 1, -1, 1]}, "-1.0 at row 4 of group 'a'"),
        (STACK, {"sample_weight": [[1, 1, 1], [1, np.nan, 1]]}, "nan at row 1 of group 1"),
        (ROWS, {"groups": IDS, "sample_weight": [1, 0] * 3}, "zero for every row of group 'b'"),
        (STACK, {"sample_weight": [1, 2]}, r"sample_weight has shape \(2,\)"),
        (ROWS, {"groups": spoilt(IDS, 2, None)}, "no key at row 2"),
        (ROWS, {"groups": spoilt(np.ones(6), 5, np.nan)}, "no key at row 5"),
        (ROWS, {"groups": [*IDS[:5], {}]}, "cannot be hashed at row 5"),
        (ROWS, {"groups": IDS[1:]}, "X has 6 rows"),
        (ROWS, {}, "without groups="),
        (STACK, {"groups": IDS}, "with groups="),
        (STACK[:, :0], {}, "at least one row"),
        ([ROWS, ROWS[1:]], {}, "ragged"),
        (STACK * [[[1]], [[1e200]]], {}, "group 1: .* overflows"),
        (STACK * [[[1]], [[1e-200]]], {}, "group 1: .* underflow"),
        (STACK[..., :1] * [[[1]], [[1e-200]]], {}, "group 1: .* underflow"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(X, given, message):
    model = GroupedKMeans(2, random_state=0).fit(STACK)
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, **given)
    assert pickle.dumps(model) == before


def test_bad_input_to_predict():
    model = GroupedKMeans(2).fit(STACK)
    for X, groups, message in [
        (STACK[:1], None, "1 groups, but the fit had 2"),
        (STACK[..., :1], None, "1 columns, but the fit had 2"),
        (spoilt(ROWS, (4, 0), np.nan), [0, 7, 7, 1, 1, 0], "NaN at row 4 of group 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X, groups=groups)


@pytest.mark.parametrize(
    "change",
    [
        {"threshold_": np.ones(1)},
        {"cluster_centers_": np.full((2, 2, 2), np.nan)},
        {"cluster_centers_": np.ones((2, 2, 3))},
        {"groups_": np.array([4, 4])},
    ],
)
def test_a_damaged_file_is_refused(change, tmp_path):
    model = GroupedKMeans(2).fit(STACK)
    vars(model).update(change)
    fastclust.save(model, tmp_path / "model.npz")
    with pytest.raises(ValueError, match="damaged"):
        fastclust.load(tmp_path / "model.npz")


def test_a_key_that_needs_code_is_not_saved(tmp_path):
    model = GroupedKMeans(1).fit([[0.0]], groups=[frozenset([1])])
    with pytest.raises(TypeError, match="cannot be saved"):
        fastclust.save(model, tmp_path / "model.npz")


def test_times_with_a_zone_match_across_libraries():
    hours = pd.date_range("2020-10-25", periods=2, freq="h", tz="UTC")  # both 02:00 in Paris
    times = pd.Series(hours.tz_convert("Europe/Paris"))
    forms, X = (times, pl.from_pandas(times), pa.array(times)), [[0.0, 0.0], [5.0, 5.0]]
    for fitted in forms:
        model = GroupedKMeans(1).fit(X, groups=fitted)
        assert len(model.groups_) == 2
        for asked in forms:
            assert model.predict(X, groups=asked).tolist() == [0, 0]


def test_structs_as_keys_keep_their_digits():
    structs = pl.DataFrame({"a": [2**60, 2**60 + 1], "b": [0.5, 0.5]}).to_struct()
    for groups in structs, pa.chunked_array([structs.to_arrow()]):
        model = GroupedKMeans(1).fit(np.eye(2), groups=groups)
        assert model.groups_.tolist() == [(2**60, 0.5), (2**60 + 1, 0.5)]


def test_lists_of_tensors_as_rows_and_as_keys():
    torch = pytest.importorskip("torch")
    X, ids = torch.arange(12.0).reshape(6, 2).requires_grad_(), torch.arange(6) // 3
    expected = [[[2, 3]], [[8, 9]]]
    assert GroupedKMeans(1).fit(list(X), groups=list(ids)).cluster_centers_.tolist() == expected
    assert GroupedKMeans(1).fit(list(X.reshape(2, 3, 2))).cluster_centers_.tolist() == expected
