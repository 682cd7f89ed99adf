"""What the default solver plans for problems of each shape, and that fits follow it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.datasets import overlapping, planted
from fastclust import KMeans, KMedian
from fastclust.solvers.search import solver
from fastclust.solvers.search.plan import Shape, make_plan, plan_swaps, population_size
from fastclust_kernels.assign import hamerly
from reference import naive

# "swaps" are those in a round x the rounds that may fail in a row, and "gain" is what a pass over
# all rows must save. An "s" marks sparse rows.
PLANS = """
     rows  columns     k  effort   method    sample   search  swaps  rounds     gain  last pass
      150        4     3       1    swaps       150      150    6x5     758   0.000%     always
     5000        2    50       1    swaps      5000     5000   13x8      10   0.001%     always
     5000        2    50    0.25    swaps      5000     5000   13x2       3   0.012%     always
   100000       10   100       1    swaps    100000     4800   27x3       8   0.028%     always
   100000       10   200       1    swaps    100000     9600   54x3       2   0.056%     always
   100000       10  1000       1   growth    100000   100000      -       -   0.221%   if-apart
   100000       10  1000       4   growth    100000   100000      -       -   0.014%     always
  2000000       12    32       1    swaps     90509     4096    9x3      42   0.082%   if-apart
  2000000       12    32       4    swaps    362038     8192    9x3      21   0.005%     always
100000000        8    10       1    swaps    357770     4096    6x2    1695   0.083%   if-apart
    50000      768     8       1   growth      4096     4096      -       -   0.186%   if-apart
   250000      384  4096       1   growth    250000   250000      -       -   0.788%   if-apart
  5000000      384  1024       1   growth    174762   174762      -       -   0.798%   if-apart
    50000   20000s    20       1  merging     50000    50000      -       -   0.002%   if-apart
"""


def _line(n, d, k, effort, **more):
    shape = Shape(n, d, k, **more)
    plan = make_plan(shape, effort)
    swaps = plan_swaps(shape, plan.search_rows, effort / population_size(k, effort)[1])
    budget = [f"{swaps.width}x{swaps.patience}", str(swaps.rounds)]
    return [
        plan.method.name.lower(), str(plan.sample_rows), str(plan.search_rows),
        *(budget if plan.method.name == "SWAPS" else "--"), f"{100 * plan.final_gain:.3f}%",
        "if-apart" if plan.frugal else "always",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "line", PLANS.strip().splitlines()[1:], ids=lambda line: "-".join(line.split()[:4])
)
def test_the_table_of_plans(line):
    n, d, k, effort, *expected = line.split()
    sparse = d.endswith("s")
    assert _line(int(n), int(d.rstrip("s")), int(k), float(effort), mostly_zeros=sparse) == expected


@given(st.integers(1, 10**10), st.integers(1, 10**5), st.integers(1, 10**5), st.floats(0, 1000))
def test_samples_nest_and_hold_every_centre(n, d, k, effort):
    plan = make_plan(Shape(n, d, min(k, n)), effort)
    assert min(k, n) <= plan.search_rows <= plan.sample_rows <= n
    assert 0 <= plan.sample_gain <= plan.final_gain < 1


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each of the engine's assignments."""
    found, reassign = [], hamerly.reassign
    monkeypatch.setattr(
        hamerly, "reassign", lambda X, *rest: (found.append(len(X)), reassign(X, *rest))
    )
    return found


@pytest.mark.parametrize("kind", [KMeans, KMedian])
@pytest.mark.parametrize("m", [0, 3000])
def test_many_rows_are_read_only_a_few_times_and_the_result_is_exact(kind, m, passes):
    X = overlapping(600_000, 6, 30).astype(np.float32)
    model = kind(16, n_outliers=m, random_state=0).fit(X)
    assert 1 <= passes.count(len(X)) <= 4
    labels, cost, _ = naive.evaluate(X, model.cluster_centers_, m, 2 if kind is KMeans else 1)
    np.testing.assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(cost, rel=1e-9)


def test_without_a_tolerance_a_sampled_fit_runs_until_no_row_moves():
    X = overlapping(200_000, 3, 10)
    centers = KMeans(6, tol=0, random_state=0).fit(X).cluster_centers_
    np.testing.assert_allclose(naive.lloyd(X, centers, 0, 1), centers, atol=1e-9)


def test_clusters_that_stand_apart_end_at_their_means_however_many_rows():
    X = planted(700_000, 10, 8).X
    assert make_plan(Shape(*X.shape, 8)).frugal
    centers = KMeans(8, random_state=0).fit(X).cluster_centers_
    np.testing.assert_allclose(naive.lloyd(X, centers, 0, 1), centers, atol=1e-9)


def test_further_runs_repeat_only_the_search(passes, monkeypatch):
    searches, search = [], solver._Solver._search
    monkeypatch.setattr(
        solver._Solver, "_search", lambda *args: searches.append(1) or search(*args)
    )
    X = planted(300_000, 4, 6).X
    KMeans(6, n_init=5, random_state=0).fit(X)
    assert len(searches) == 5
    assert passes.count(len(X)) <= 3


def test_a_few_far_rows_that_the_sample_missed_get_their_centre():
    """They add only a tenth to the cost, so it is one cluster's excess that shows them."""
    X = np.random.default_rng(0).normal(size=(400_000, 8))
    X[1000:1002] += 150
    for seed in range(5):
        labels = KMeans(12, random_state=seed).fit(X).labels_
        assert np.flatnonzero(labels == labels[1000]).tolist() == [1000, 1001]


@given(st.integers(1, 10**8), st.integers(1, 1000), st.integers(1, 5000), st.floats(0.1, 1000))
def test_no_effort_chooses_swaps_and_then_leaves_them_no_round(n, d, k, effort):
    shape = Shape(n, d, min(k, n))
    plan = make_plan(shape, effort)
    assert plan.method.name == "GROWTH" or plan_swaps(shape, plan.search_rows, effort).rounds
