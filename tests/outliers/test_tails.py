"""The rule that says which scores are far beyond their own tail."""

import numpy as np
import pytest

from fastclust.outliers.tails import far_beyond_tail, fences, highest_of

TAILS = {
    "normal": lambda rng, n: np.abs(rng.normal(size=n)),
    "wide normal": lambda rng, n: np.sqrt(rng.chisquare(300, n)),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "student": lambda rng, n: np.abs(rng.standard_t(3, n)),
    "counts": lambda rng, n: rng.poisson(1.0, n) * 1.0,
    "rare counts": lambda rng, n: rng.poisson(0.1, n) * 1.0,
    "mostly zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.15),
}


@pytest.mark.parametrize("shape", TAILS)
@pytest.mark.parametrize("m", [0, 20, 200])
def test_a_tail_of_any_shape_is_kept_and_far_scores_are_marked(shape, m):
    rng = np.random.default_rng(0)
    scores = TAILS[shape](rng, 10_000)
    scores = np.append(scores, scores.max() * rng.uniform(3, 10, m))
    marked = far_beyond_tail(scores, np.ones(len(scores)))
    assert marked[:10_000].sum() <= 2
    assert marked[10_000:].sum() >= 0.9 * m


def test_weights_are_repeats_and_neither_order_nor_units_matter():
    rng = np.random.default_rng(0)
    scores = np.append(rng.lognormal(size=500), [300, 400, 1e300, np.inf])
    weights, order = np.append(rng.integers(4, size=500), [1, 2, 1, 1]), rng.permutation(504)
    marked = far_beyond_tail(scores, weights * 1.0)
    assert np.flatnonzero(marked).tolist() == [500, 501, 502, 503]
    repeated = far_beyond_tail(scores.repeat(weights), np.ones(weights.sum()))
    np.testing.assert_array_equal(repeated, marked.repeat(weights))
    moved = far_beyond_tail(scores[order] / 1e9, weights[order] / 1e3)
    np.testing.assert_array_equal(moved, marked[order])


@pytest.mark.parametrize("scores", [[0.0], [2.0], [0.0] * 9, [3.0] * 9, [0.0, 1.0] * 9, [np.inf]])
def test_few_different_scores_are_all_kept(scores):
    assert not far_beyond_tail(np.array(scores), np.ones(len(scores))).any()


def test_a_fence_ignores_far_rows_even_where_they_are_most_of_its_group():
    own = np.random.default_rng(0).random(2000)
    scores, groups = np.r_[own, 10 * own, 100 + own, 200 + own], np.repeat([0, 2, 0, 0], 2000)
    medians, found = fences(scores, np.ones(8000), groups, np.full(3, 0.7))
    np.testing.assert_allclose(medians, [0.5, 0, 5], rtol=0.05)
    np.testing.assert_allclose(found, [2.75, 0, 27.5], rtol=0.1)


def test_marked_rows_are_not_worth_as_many_ordinary_ones():
    marked = np.array([1, 1, 0, 1, 0, 0, 1, 1, 0], bool)
    assert highest_of(marked, np.arange(9.0, 0, -1), np.ones(9)).tolist() == [1, 1] + [0] * 7
