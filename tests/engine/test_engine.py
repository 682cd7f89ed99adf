"""Trimming, sums, sampling and descents against their NumPy twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.datasets import planted
from fastclust import KMeans, KMedian, trimmed_cost
from fastclust.data import UNIT_WEIGHTS, InMemory
from fastclust.engine.coreset import coreset_around, draw_coreset
from fastclust.engine.descent import Descent, descend, iterate
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.seeding import plus_plus
from fastclust.metrics import EUCLIDEAN, Metric
from reference import naive

seeds = st.integers(0, 2**32 - 1)


class Tabled(Metric):
    """Euclidean distance through the path that any other metric takes."""

    name = "tabled"

    def distances(self, X, centers):
        return naive.distances(X, centers)


@given(
    seeds,
    st.sampled_from([1, 2, 7, 100, 4097, 9001]),
    st.sampled_from([1, 2]),
    st.sampled_from(["unit", "whole", "wild"]),
    st.booleans(),
    st.sampled_from([EUCLIDEAN, Tabled()]),
)
def test_evaluation(seed, n, power, weighting, lattice, metric):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(n, 3)).astype(float) if lattice else rng.standard_cauchy((n, 5))
    weights = {
        "unit": np.ones(n),
        "whole": np.append(rng.integers(4, size=n - 1), 1.0),
        "wild": rng.lognormal(0, 3, n),
    }[weighting]
    m = float(int(weights.sum() * rng.random() ** 3))
    data = InMemory(X, UNIT_WEIGHTS if weighting == "unit" else weights)
    data.report_rows = rng.choice([2, 2**20])
    problem = Problem(data, 3, m, power, metric)
    for _ in range(3):
        centers = X[rng.integers(n, size=3)] + rng.integers(2)
        solution = problem.evaluate(centers)
        labels, cost, kept = naive.evaluate(X, centers, m, power, weights)
        np.testing.assert_array_equal(problem.labels(solution), labels)
        assert solution.cost == pytest.approx(cost, rel=1e-9)
        sizes = np.bincount(labels + 1, kept, 4)[1:]
        np.testing.assert_allclose(solution.sizes, sizes, atol=1e-9 * weights.sum())


@given(seeds, st.sampled_from([1, 2, 6, 21]), st.sampled_from([0, 30]), st.booleans())
def test_lloyd_steps(seed, d, m, weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(601, d))
    weights = rng.uniform(0.5, 2, 601) if weighted else None
    model = KMeans(4, n_outliers=m, init=X[:4], max_iter=6, tol=0).fit(X, sample_weight=weights)
    expected = naive.lloyd(X, X[:4], m, 6, weights)
    np.testing.assert_allclose(model.cluster_centers_, expected, atol=1e-11)


@pytest.mark.parametrize("d", [1, 2, 9])
def test_weiszfeld_reaches_the_geometric_median_from_a_row(d):
    X = np.random.default_rng(d).exponential(size=(201, d))
    model = KMedian(1, init=X[:1], tol=0, max_iter=3000).fit(X)
    np.testing.assert_allclose(model.cluster_centers_[0], naive.geometric_median(X), atol=1e-6)


def test_a_heavy_row_holds_the_median():
    X = np.array([[0.0, 0], [1, 0], [0, 1], [5, 5]])
    model = KMedian(1, init=X[:1]).fit(X, sample_weight=[3, 1, 1, 1])
    assert model.cluster_centers_.tolist() == [[0, 0]]


@given(seeds, st.sampled_from([1, 2]))
def test_no_step_raises_the_cost(seed, power):
    X = np.random.default_rng(seed).standard_t(2, size=(200, 3))
    costs = []
    problem = Problem(InMemory(X), 9, 7.0, power, report=lambda *event: costs.append(event[2]))
    descend(problem, X[:9].copy(), 30, single_moves=power == 2)
    assert (np.diff(costs) <= 1e-12 * costs[0]).all()


def test_a_far_row_that_leaves_a_cluster_leaves_no_trace(three_groups):
    X = np.vstack([three_groups, [1e15, 1e15]])
    problem = Problem(InMemory(X), 2)
    problem.evaluate(np.array([[0.0, 0], [-1e3, -1e3]]))
    centers = np.array([[0.0, 0], X[-1]])
    assert problem.evaluate(centers).cost == pytest.approx((three_groups**2).sum(), rel=1e-13)


def test_rounding_in_the_weights_keeps_no_sliver_of_outliers():
    X = np.append(np.ones(20), np.full(30, 1e15))[:, None]
    assert trimmed_cost(X, [[0.0]], 3, sample_weight=np.full(50, 0.1)) == pytest.approx(2.0)


def test_the_band_narrows_around_a_resting_cut_and_finds_one_that_jumps():
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    problem, widths = Problem(InMemory(X), 1, 30_000.0), []
    for place in (0.0, 1e-6, 2e-6, 3e-6, 1.0, 1.0 + 1e-6):
        centers = np.array([[place, 0.0]])
        expected = np.sort(naive.distances(X, centers)[:, 0])[-30_001]
        assert problem.evaluate(centers).cut.threshold == pytest.approx(expected, rel=1e-14)
        widths.append(problem._hint.band[1] - problem._hint.band[0])
    assert widths[3] < widths[0] / 10 < widths[4]


def test_the_band_takes_in_no_more_rows_where_the_cut_lies_in_a_gap():
    data = planted(200_000, 2, 3, 2000)
    problem, counts = Problem(InMemory(data.X), 3, 2000.0), []
    for step in range(5):
        centers = data.centers + 1e-4 * step
        problem.evaluate(centers)
        counts.append(len(problem.assign(centers).in_band(problem._hint.band).rows))
    assert max(counts) < 1.1 * counts[0] < 10_000


def test_single_moves_escape_a_fixed_point_of_lloyd():
    problem = Problem(InMemory(np.array([[0.0], [2.0], [3.1]])), 2)
    start = np.array([[1.0], [3.1]])
    assert descend(problem, start).cost == pytest.approx(2.0)
    assert descend(problem, start, single_moves=True).cost == pytest.approx(1.1**2 / 2)


@pytest.mark.parametrize("single_moves", [False, True])
def test_a_descent_gives_up_far_above_a_rival_and_never_below_it(single_moves):
    X = np.random.default_rng(0).normal(size=(2000, 6))
    problem, how = Problem(InMemory(X), 20), Descent(100, 0.0, 1e-6, single_moves)
    start = evaluate_repaired(problem, X[:20].copy())
    free = iterate(problem, start, how)
    winner = iterate(problem, start, how._replace(rival=2 * free.cost))
    loser = iterate(problem, start, how._replace(rival=0.9 * free.cost))
    assert winner.cost == pytest.approx(free.cost)
    assert free.cost < loser.cost * 0.995


@given(st.integers(0, 2**32 - 1), st.integers(1, 25), st.sampled_from([0.0, 30.0]), st.booleans())
def test_momentum_never_ends_above_the_first_plain_step(seed, steps, m, single_moves):
    X = np.random.default_rng(seed).standard_t(3, (600, 2))
    problem = Problem(InMemory(X), 12, m)
    how = Descent(steps, single_moves=single_moves, momentum=True)
    found = iterate(problem, evaluate_repaired(problem, X[:12].copy()), how)
    assert found.cost <= descend(problem, X[:12].copy(), 1).cost * (1 + 1e-12)
    assert found.cost == pytest.approx(naive.evaluate(X, found.centers, m, 2)[1])


def test_momentum_needs_far_fewer_passes_and_still_reaches_a_fixed_point():
    X = np.random.default_rng(0).uniform(size=(20_000, 2))
    problem = Problem(InMemory(X), 50)
    start = evaluate_repaired(problem, X[:50].copy())
    assert (
        iterate(problem, start, Descent(20, momentum=True)).cost
        < descend(problem, X[:50].copy(), 40).cost
    )
    end = iterate(problem, start, Descent(1000, momentum=True)).centers
    np.testing.assert_allclose(naive.lloyd(X, end, 0, 1), end)


@pytest.mark.parametrize("power", [1, 2])
def test_draws_follow_weight_times_capped_cost(power):
    distances, weights = np.zeros(3000), np.ones(3000)
    rows = [0, 1023, 1024, 2500, 2999]
    distances[rows], weights[rows] = [1, 2, 3, 1e9, 2], [1, 2, 1, 1, 0]
    problem = Problem(InMemory(np.zeros((3000, 1)), weights), 2, 1.0, power)
    drawn = problem.sampler_at(distances).draw(20000, np.random.default_rng(0))
    expected = weights * np.minimum(distances, 3) ** power
    assert set(drawn) == set(rows[:4])
    shares = np.bincount(drawn, minlength=3000) / 20000
    np.testing.assert_allclose(shares, expected / expected.sum(), atol=0.015)


@pytest.mark.parametrize("metric", [EUCLIDEAN, Tabled()], ids=lambda metric: metric.name)
@pytest.mark.parametrize(("power", "count"), [(1, 3), (2, 7), (2, 40)])
def test_gains_and_adoption(metric, power, count):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(2003, 14)), rng.uniform(0, 2, 2003)
    now, table = naive.distances(X, X[:1])[:, 0], naive.distances(X, X[1 : count + 1])
    distances = now.copy()
    sampler = Problem(InMemory(X, weights), 9, 50.0, power, metric).sampler_at(distances)
    saved = weights @ (np.minimum(now, sampler.cap)[:, None] ** power - table**power).clip(0)
    gains = sampler.gains(X[1 : count + 1])
    np.testing.assert_allclose(gains / gains.max(), saved / saved.max(), atol=0.01)
    assert sampler.add_best(X[1 : count + 1]) == saved.argmax()
    np.testing.assert_allclose(distances, np.minimum(now, table[:, saved.argmax()]))


@pytest.mark.parametrize(("far", "draws"), [(1, 4), (1e9, 4), (1, 30)])
@pytest.mark.parametrize(("m", "power"), [(0.0, 2), (400.0, 2), (400.0, 1)])
def test_compiled_seeding_draws_the_rows_of_the_plain_loop(far, draws, m, power):
    X = planted(9001, 5, 12, 20).X
    X[-3:] *= far
    problem = Problem(InMemory(X, np.random.default_rng(0).uniform(0, 2, len(X))), 20, m, power)
    plain, rng, rows = problem.sampler(X[:1]), np.random.default_rng(0), []
    for _ in range(30):
        drawn = plain.draw(draws, rng)
        rows.append(drawn[plain.add_best(X[drawn])])
    sampler, rng = problem.sampler(X[:1]), np.random.default_rng(0)
    found = np.append(sampler.add_drawn(12, draws, rng), sampler.add_drawn(18, draws, rng))
    exact = naive.distances(X, X[[0, *found]]).min(axis=1)
    np.testing.assert_allclose(sampler._distances, exact, 1e-13)
    if far == 1:  # beside so far a row, float32 cannot tell the other gains apart
        assert found.tolist() == rows and sampler.cap == plain.cap


def test_seeding_passes_over_far_outliers():
    data = planted(2000, 4, 8, 200)
    for seed in range(10):
        centers = plus_plus(Problem(InMemory(data.X), 8, 200.0), np.random.default_rng(seed))
        assert naive.distances(centers, data.centers).min(axis=1).max() < 6


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_a_coreset_has_nearly_the_costs_of_all_rows(power, order):
    data = planted(60_000, 3, 10, 3000, imbalance=100)
    X = data.X[np.argsort(data.labels)] if order == "sorted" else data.X
    problem = Problem(InMemory(X), 10, 3000.0, power)
    coreset = draw_coreset(problem, np.random.default_rng(0))
    assert coreset.data.shape[0] < 8000
    for centers in (data.centers, data.centers + 1, data.centers[1:]):
        assert coreset.evaluate(centers).cost == pytest.approx(problem.evaluate(centers).cost, 0.1)


def test_a_coreset_can_drop_a_clump_of_outliers_that_took_a_rough_centre():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    X[:2000] = 999_999_999
    problem = Problem(InMemory(X), 2, 2000.0)
    rough = problem.evaluate(X[[0, -1]])
    assert coreset_around(problem, rough, 1000, rng).evaluate(X[-2:]).cost < 1e6


def test_seeding_does_not_depend_on_the_work_in_one_call(monkeypatch):
    X, weights = planted(1000, 5, 8, 20).X, np.random.default_rng(0).random(1000)
    problem = Problem(InMemory(X, weights), 8, 10.0)
    whole = plus_plus(problem, np.random.default_rng(0))
    monkeypatch.setattr("fastclust.support.work._PER_CALL", 10_000)
    np.testing.assert_array_equal(plus_plus(problem, np.random.default_rng(0)), whole)


def test_a_single_move_can_join_a_lone_row_among_many_large_clusters():
    large = np.repeat(100.0 * np.arange(20), 50)
    X = np.append(large, [-4.0, -9.0])[:, None]  # -4 is nearer to 0, yet cheaper beside -9
    start = np.append(100.0 * np.arange(20), -9.0)[:, None]
    solution = descend(Problem(InMemory(X), 21), start, single_moves=True)
    assert solution.cost == pytest.approx(5.0**2 / 2)
