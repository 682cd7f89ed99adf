"""The cut, sums and labels over many blocks, against a sort of all rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fastclust.data.memos import shrink
from fastclust.engine.problem import Problem
from fastclust.metrics import EUCLIDEAN, Metric
from fastclust_kernels.layout import WEIGHT
from sources import in_blocks

pytestmark = pytest.mark.usefixtures("nothing_is_held")


class Manhattan(Metric):
    name = "manhattan"

    def distances(self, X, centers):
        return cdist(X, centers, "cityblock")


def by_sorting(table, weights, m, power):
    labels, distances = table.argmin(axis=1), table.min(axis=1)
    order = np.argsort(distances, kind="stable")[::-1]
    kept = np.empty(len(order))
    kept[order] = np.clip(np.cumsum(weights[order]) - m, 0, weights[order])
    kept[kept < 1e-8] = 0
    last = np.flatnonzero(kept[order])[0]
    sizes = np.bincount(labels, kept, table.shape[1])
    labels[order[:last]] = -1
    return labels, distances[order[last]], kept @ distances**power, sizes


def rows_of(kind, n, rng):
    X = rng.normal(size=(n, 2)) * 3
    if kind == "lattice":
        return np.rint(X)
    if kind == "equal":
        return np.ones((n, 2))
    if kind == "crowded":  # distances that differ in their last bits only
        return np.column_stack([9 + rng.integers(50, size=n) * 2.0**-49, np.zeros(n)])
    X[: n // 10] *= 10.0 ** rng.integers(1, 8, (n // 10, 1))
    return X[np.argsort(np.abs(X).sum(axis=1))] if kind == "sorted" else X


def weights_of(kind, n, rng):
    if kind == "repeats":
        return np.append(rng.integers(0, 4, n - 1), 2.0)
    if kind == "tenths":
        return rng.integers(1, 4, n) / 10
    if kind == "heavy":
        return np.where(rng.random(n) < 0.002, 5000.0, 1.0)
    return None


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([7, 300, 5000, 9000]),
    blocks=st.sampled_from([1, 2, 7]),
    report_rows=st.sampled_from([0, 3, 100, 2**20]),
    remembers=st.booleans(),
    kind=st.sampled_from(["junk", "sorted", "lattice", "equal", "crowded"]),
    weighting=st.sampled_from(["none", "repeats", "tenths", "heavy"]),
    share=st.sampled_from([0.0, 0.01, 0.1, 0.5, 0.99]),
    manhattan=st.booleans(),
    power=st.sampled_from([1, 2]),
)
def test_blocks_agree_with_a_sort(
    seed, n, blocks, report_rows, remembers, kind, weighting, share, manhattan, power
):
    rng = np.random.default_rng(seed)
    X, weights = rows_of(kind, n, rng), weights_of(weighting, n, rng)
    data = in_blocks(X, -(-n // blocks), weights, report_rows, remembers)
    m = max(1, int(share * data.total_weight)) if data.total_weight > 2 else 0.1
    metric, name = (Manhattan(), "cityblock") if manhattan else (EUCLIDEAN, "euclidean")
    problem = Problem(data, 3, float(m), power, metric)
    for step in range(2):
        centers = np.array([[0.0, 0.0], [4.0, step], [-2.0, 3.0]])
        labels, threshold, cost, sizes = by_sorting(
            cdist(X, centers, name), np.ones(n) if weights is None else weights, m, power
        )
        solution = problem.evaluate(centers)
        assert solution.cut.threshold == pytest.approx(threshold, rel=1e-15)
        assert solution.cost == pytest.approx(cost, rel=1e-8)
        np.testing.assert_allclose(solution.sums[:, WEIGHT], sizes, atol=1e-7)
        np.testing.assert_array_equal(problem.labels(solution), labels)


@pytest.mark.parametrize("misleading", [0.0, 1e3])
def test_a_misleading_pilot_costs_passes_only(misleading):
    X = np.random.default_rng(0).normal(size=(9000, 2))
    data = in_blocks(X, 1000, report_rows=10)
    data.pilot.X = data.pilot.X * misleading
    data.pilot.X.flags.writeable = False
    solution = Problem(data, 1, 900.0).evaluate(np.zeros((1, 2)))
    assert solution.cost == pytest.approx(np.sort((X**2).sum(axis=1))[:-900].sum())


def test_cut_sums_and_labels_take_one_reading_without_trackers():
    data = in_blocks(np.random.default_rng(0).normal(size=(40_000, 2)), 5000, report_rows=5)
    data._allowance = 8.0
    problem = Problem(data, 2, 400.0)
    assert data.pilot.n < 2000
    before = data.rows_read
    assert (problem.labels(problem.evaluate(np.eye(2))) < 0).sum() == 400
    assert data.rows_read - before == 40_000


def test_a_memo_loses_its_largest_entries_first():
    memo = {"large": (np.zeros(100), [np.zeros(100)]), "small": np.zeros(150)}
    shrink(memo, 8 * 300)
    assert list(memo) == ["small"]
