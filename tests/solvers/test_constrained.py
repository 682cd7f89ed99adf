import itertools
import re

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from bench.datasets import planted
from fastclust import ConstrainedKMeans
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.links import BudgetExhaustedError, ImpossibleConstraintsError, as_links
from fastclust.solvers.constrained import coloring
from fastclust.solvers.constrained.groups import Groups
from fastclust.solvers.constrained.linked import Constrained


def satisfied(labels, must, cannot):
    """For one labelling, or for each row of a table of them."""
    must, cannot = (np.reshape(pairs, (-1, 2)).astype(int).T for pairs in (must, cannot))
    together = (labels[..., must[0]] == labels[..., must[1]]).all(axis=-1)
    return together & (labels[..., cannot[0]] != labels[..., cannot[1]]).all(axis=-1)


def labellings(n, k):
    return np.array(list(itertools.product(range(k), repeat=n)))


def least_cost(X, candidates, k):
    members = (candidates[:, :, None] == np.arange(k)).astype(float)
    sums = np.einsum("lik,ic->lkc", members, X)
    explained = (sums**2).sum(axis=2) / np.maximum(members.sum(axis=1), 1)
    return (X**2).sum() - explained.sum(axis=1).max()


def random_pairs(rng, n, count):
    first = rng.integers(n, size=count)
    return np.column_stack([first, (first + rng.integers(1, n, size=count)) % n])


def pairs_from(truth, rng, count):
    pairs = random_pairs(rng, len(truth), count)
    same = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    return pairs[same], pairs[~same]


@pytest.mark.parametrize("seed", range(5))
def test_no_greedy_dead_end(seed):
    model = ConstrainedKMeans(2, random_state=seed)
    labels = model.fit_predict([[0.0], [10.0], [4.0]], cannot_link=[(0, 2), (1, 2)])
    assert labels[0] == labels[1] != labels[2] and model.inertia_ == 50


def test_a_contradiction_names_its_pairs_and_no_others(three_groups):
    with pytest.raises(ImpossibleConstraintsError, match="impossible") as error:
        ConstrainedKMeans(3).fit(
            three_groups, must_link=[(7, 20), (40, 41), (33, 20)], cannot_link=[(1, 2), (7, 33)]
        )
    assert re.findall(r"\(\d+, \d+\)", str(error.value)) == ["(7, 33)", "(7, 20)", "(33, 20)"]


def test_tiny_problems_against_brute_force():
    rng, excess, refused = np.random.default_rng(0), [], 0
    for seed in range(80):
        k, X = int(rng.integers(1, 4)), rng.normal(size=(7, 2))
        must, cannot = random_pairs(rng, 7, rng.integers(3)), random_pairs(rng, 7, rng.integers(9))
        candidates = labellings(7, k)
        candidates = candidates[satisfied(candidates, must, cannot)]
        model = ConstrainedKMeans(k, random_state=seed)
        if len(candidates):
            assert satisfied(model.fit_predict(X, must_link=must, cannot_link=cannot), must, cannot)
            assert len(set(model.labels_)) == k
            excess.append(model.inertia_ / least_cost(X, candidates, k) - 1)
        else:
            refused += 1
            with pytest.raises(ImpossibleConstraintsError):
                model.fit(X, must_link=must, cannot_link=cannot)
    assert refused > 10 and min(excess) > -1e-9 and np.mean(np.array(excess) < 1e-9) > 0.85


def test_the_complete_search_against_brute_force(monkeypatch):
    monkeypatch.setattr(coloring, "rows_per_call", lambda work: 50)  # so that it has to resume
    rng, verdicts = np.random.default_rng(1), []
    tables = {k: labellings(8, k) for k in (2, 3)}
    for k in [2, 3] * 60:
        cannot = random_pairs(rng, 8, rng.integers(4, 8 * k))
        links = as_links(None, cannot, 8)
        verdicts.append(satisfied(tables[k], [], cannot).any())
        try:
            colors = coloring._search_all(links, k, rng.random(len(links.pairs)), 10**6)
        except ImpossibleConstraintsError as error:
            named = np.array(re.findall(r"\((\d+), (\d+)\)", str(error)), int)
            assert not verdicts[-1]
            assert "more need" in str(error) or not satisfied(tables[k], [], named).any()
        else:
            labels = np.zeros(8, int)
            labels[links.rows] = colors[links.groups]
            assert satisfied(labels, [], cannot) and set(colors) <= set(range(k))
    assert 0.2 < np.mean(verdicts) < 0.8


def test_chains_find_the_cheapest_two_colouring():
    rng, table = np.random.default_rng(2), labellings(10, 2)
    for _ in range(20):
        start, costs = np.arange(10) % 2, rng.random((10, 2))
        cannot = np.vstack([np.arange(10).reshape(5, 2), pairs_from(start, rng, 4)[1]])
        colors = coloring.cheapen(as_links(None, cannot, 10), costs, start)
        totals = costs[np.arange(10), table].sum(axis=1)
        np.testing.assert_array_equal(
            colors, table[np.where(satisfied(table, [], cannot), totals, np.inf).argmin()]
        )


@pytest.mark.parametrize(("k", "degree"), [(2, 3), (3, 3), (3, 10), (5, 30), (10, 20)])
def test_constraints_that_ignore_the_geometry_are_met(k, degree):
    rng = np.random.default_rng(k)
    _, cannot = pairs_from(rng.integers(k, size=300), rng, int(150 * degree * k / (k - 1)))
    model = ConstrainedKMeans(k, n_init=2, random_state=0)
    assert satisfied(model.fit_predict(rng.normal(size=(300, 2)), cannot_link=cannot), [], cannot)


def test_a_clique_hidden_in_a_large_graph_is_found():
    rng = np.random.default_rng(0)
    data = planted(3000, 2, 4)
    clique = list(itertools.combinations([5, 600, 1200, 1800, 2400], 2))
    cannot = np.vstack([pairs_from(data.labels, rng, 16_000)[1], clique])
    with pytest.raises(ImpossibleConstraintsError, match=r"n_clusters=4.*\(600, 1800\)"):
        ConstrainedKMeans(4, random_state=0).fit(data.X, cannot_link=cannot)


def test_a_spent_budget_is_not_called_impossible():
    rng = np.random.default_rng(0)
    X, (_, cannot) = rng.normal(size=(100, 2)), pairs_from(np.arange(100) % 3, rng, 600)
    with pytest.raises(BudgetExhaustedError, match="budget=100") as error:
        ConstrainedKMeans(3, budget=100, random_state=0).fit(X, cannot_link=cannot)
    assert "impossible" not in str(error.value)
    assert satisfied(ConstrainedKMeans(3).fit_predict(X, cannot_link=cannot), [], cannot)


def test_true_constraints_improve_overlapping_clusters():
    rng = np.random.default_rng(0)
    truth = np.arange(600) % 4
    X = 2.0 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[truth] + rng.normal(size=(600, 2))
    must, cannot = pairs_from(truth, rng, 3000)
    model = ConstrainedKMeans(4, random_state=0)
    assert adjusted_rand_score(truth, model.fit_predict(X)) < 0.5
    labels = model.fit_predict(X, must_link=must, cannot_link=cannot)
    assert adjusted_rand_score(truth, labels) > 0.95


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_promises_hold_with_constraints_outliers_and_weights(dtype):
    rng = np.random.default_rng(3)
    for seed in range(25):
        n, k, m = 60, int(rng.integers(2, 7)), int(rng.integers(8))
        X = (1e3 * (seed % 2) + rng.standard_t(2, (n, 2)).round(seed % 3)).astype(dtype)
        must, cannot = pairs_from(rng.integers(k, size=n), rng, rng.integers(1, 40))
        weights = rng.integers(4, size=n) if seed % 4 == 0 else np.ones(n)
        model = ConstrainedKMeans(k, n_outliers=m, n_init=2, random_state=seed)
        labels = model.fit_predict(X, sample_weight=weights, must_link=must, cannot_link=cannot)
        assert satisfied(labels, must, cannot) and set(labels) - {-1} == set(range(k))

        distances = np.linalg.norm(X.astype(float) - model.cluster_centers_[labels], axis=1)
        free = ~np.isin(np.arange(n), np.vstack([must, cannot]))
        sliver = m - weights[labels < 0].sum()  # what the boundary row loses
        assert 0 <= sliver < weights.max()
        cost = (weights * distances**2)[labels >= 0].sum()
        boundary = distances[free & (labels >= 0) & (weights > 0)].max()
        assert model.inertia_ == pytest.approx(cost - sliver * boundary**2, rel=1e-9)
        clear = free & (-model.score_samples(X) != model.threshold_)
        np.testing.assert_array_equal(model.predict(X)[clear], labels[clear])


def test_linked_junk_is_dropped(three_groups):
    X = np.vstack([three_groups, [[1e15, 0], [0, 1e200], [1e3, 1e3], [-999, 0]]])
    must, cannot = [(301, 302), (0, 1)], [(300, 0), (300, 100), (301, 5)]
    model = ConstrainedKMeans(3, n_outliers=4, random_state=0)
    labels = model.fit_predict(X, must_link=must, cannot_link=cannot)
    assert adjusted_rand_score(np.arange(304) // 100, labels) == 1 and (labels[300:] == -1).all()


def test_outliers_when_every_row_is_linked(three_groups):
    must = np.arange(300).reshape(-1, 2)
    labels = ConstrainedKMeans(3, n_outliers=6).fit_predict(three_groups, must_link=must)
    assert (labels < 0).sum() == 6 and satisfied(labels, must, [])
    with pytest.raises(ValueError, match="n_outliers"):
        ConstrainedKMeans(3, n_outliers=5).fit(three_groups, must_link=must)


def test_equal_rows_can_be_parted_and_too_few_groups_warn(three_groups):
    labels = ConstrainedKMeans(2).fit_predict(np.ones((4, 1)), cannot_link=[(0, 1)])
    assert labels[0] != labels[1]
    with pytest.warns(UserWarning, match="Only 1 of"):
        ConstrainedKMeans(2).fit(three_groups, must_link=itertools.pairwise(range(300)))


@pytest.mark.parametrize("name", ["must_link", "cannot_link"])
@pytest.mark.parametrize(
    "pairs", [[(0, 300)], [(-1, 2)], [(0.5, 1)], [0, 1], [(0, 1, 2)], [(0, 1), (2,)], 7, "ab"]
)
def test_bad_pairs_are_refused_by_name(three_groups, name, pairs):
    with pytest.raises((ValueError, TypeError), match=name):
        ConstrainedKMeans(3).fit(three_groups, **{name: pairs})


def test_a_row_cannot_be_parted_from_itself(three_groups):
    with pytest.raises(ImpossibleConstraintsError, match=r"\(4, 4\)"):
        ConstrainedKMeans(3).fit(three_groups, cannot_link=[(4, 4)])


def test_rows_without_weight_are_labelled_when_all_others_are_linked():
    model = ConstrainedKMeans(2, random_state=0)
    labels = model.fit_predict([[0.0], [9.0], [1.0]], sample_weight=[1, 1, 0], cannot_link=[(0, 1)])
    assert labels[0] == labels[2] == 1 - labels[1]


def test_an_evaluation_does_not_depend_on_earlier_ones(three_groups):
    problem, colors = Problem(as_data(three_groups, None), 3), np.array([0, 1, 2])
    groups = Groups(problem, as_links(None, [(0, 100), (100, 200)], 300))
    constrained, centers = Constrained(problem, groups, colors), three_groups[[200, 0, 100]]
    assert constrained.evaluate(centers).colors.tolist() == [1, 2, 0]
    assert constrained.colors.tolist() == colors.tolist() == [0, 1, 2]
