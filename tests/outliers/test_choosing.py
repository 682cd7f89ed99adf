"""``explore``."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from bench import datasets
from bench.sections.choosing import TRUE_K, with_junk
from fastclust import KMeans, KMedian, KMedoids, explore
from sources import Sliceable


@pytest.mark.parametrize("name", TRUE_K)
def test_explore_suggests_the_true_k_of_public_sets(name, shared_data):
    X = datasets.features(f"centroids/{name}")
    for m in (0, len(X) // 50):
        found = explore(with_junk(X, m), n_outliers="auto", random_state=0)
        assert (found.n_clusters, found.clear) == (TRUE_K[name], True)
        assert found.n_outliers == pytest.approx(m, rel=0.1)


@pytest.mark.parametrize(("power", "estimator"), [(2, KMeans), (1, KMedian)])
def test_explore_gives_the_costs_of_separate_fits(power, estimator, three_groups):
    X = with_junk(three_groups, 6)
    found = explore(X, [5, 2, 3, 1], [0, 0.05], power=power, random_state=0)
    assert (found.n_clusters, found.n_outliers, found.exact) == (3, 6, True)
    assert (found.k_values, found.m_values) == ([1, 2, 3, 5], [0, 6, 15])
    assert (np.diff(found.costs, axis=0) < 0).all()
    assert (np.diff(found.costs, axis=1) < 0).all()
    (record,) = (record for record in found.table if record["suggested"])
    model = estimator(3, n_outliers=6, random_state=0).fit(X)
    assert record["cost"] == pytest.approx(model.inertia_, rel=2e-3)
    assert "n_clusters=3, n_outliers=6" in str(found)
    again = explore(X, [5, 2, 3, 1], [0, 0.05], power=power, random_state=0)
    assert again.table == found.table


@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
def test_explore_in_another_metric_gives_the_costs_of_medoids(metric, three_groups):
    X = with_junk(three_groups, 6)
    X = cdist(X, X, "chebyshev") if metric == "precomputed" else X
    found = explore(X, range(2, 6), 0, power=1, metric=metric, random_state=0)
    assert (found.n_clusters, found.m_values) == (3, [0, 6])
    model = KMedoids(3, n_outliers="auto", metric=metric, random_state=0).fit(X)
    assert found.costs[1, 1] == pytest.approx(model.inertia_)


def test_explore_sees_through_noise_that_leaves_no_gap():
    rng = np.random.default_rng(0)
    X = 12.0 * np.indices((2, 3)).reshape(2, -1).T.repeat(150, axis=0) + rng.normal(size=(900, 2))
    found = explore(np.vstack([X, rng.uniform(-12, 36, (90, 2))]), range(1, 11), 0, random_state=0)
    assert (found.n_clusters, found.clear) == (6, True)


@pytest.mark.parametrize("form", [csr_array, Sliceable])
def test_explore_takes_sparse_rows_and_rows_in_blocks(form, three_groups):
    found = explore(form(with_junk(three_groups, 6)), range(2, 5), "auto", random_state=0)
    assert (found.n_clusters, found.n_outliers) == (3, 6)


def test_explore_admits_that_noise_has_no_clear_k():
    found = explore(datasets.gaussian(2000, 4, np.float64), range(1, 9), 0, random_state=0)
    assert not found.clear
    assert found.n_clusters == 1
    assert "no k" in str(found)


def test_explore_on_few_distinct_rows():
    found = explore(np.arange(4.0).repeat(10)[:, None], range(1, 8), [0, 35], random_state=0)
    assert found.n_clusters == 4
    assert np.isnan(found.costs[5:, -1]).all()
    assert len(found.table) == 12
    assert explore([[1.0]]).n_clusters == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_clusters", []), ("n_clusters", [0]), ("n_clusters", 301), ("n_clusters", [2.5]),
     ("n_clusters", range(1, 10**12)), ("n_outliers", [300]), ("n_outliers", "all"), ("power", 3)],
)  # fmt: skip
def test_explore_names_a_bad_parameter(name, value, three_groups):
    with pytest.raises((ValueError, TypeError), match=name):
        explore(three_groups, **{name: value})


def test_the_plot_has_a_curve_for_each_k_and_each_m(three_groups):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    found = explore(three_groups, range(2, 6), [0, 3], random_state=0)
    by_share, by_k = found.plot(figure).axes
    np.testing.assert_array_equal([line.get_ydata() for line in by_share.lines[:4]], found.costs)
    np.testing.assert_array_equal([line.get_ydata() for line in by_k.lines[:2]], found.costs.T)
