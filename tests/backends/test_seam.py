"""Solvers give the same answers on any back end, and however the work is divided."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastclust
from bench.datasets import planted
from fastclust import KMeans, KMedian
from fastclust.backends import Cut
from fastclust.backends.cpu.any_metric import Tracker
from fastclust_kernels.runtime.threads import divided_into
from reference import naive
from reference.backend import Plain
from sources import Sliceable

pytestmark = pytest.mark.usefixtures("nothing_is_held")


def on_the_reference(monkeypatch):
    monkeypatch.setattr("fastclust.engine.problem.backend_for", lambda data, metric: Plain())
    monkeypatch.setattr(Tracker, "__init__", None)  # so that no CPU back end can step in


@pytest.mark.parametrize("kind", [KMeans, KMedian])
@pytest.mark.parametrize("storage", [np.asarray, Sliceable])
def test_the_reference_gives_the_same_labels_from_the_same_centres(kind, storage, monkeypatch):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_t(3, (5000, 5)), rng.integers(4, size=5000) / 2
    start = np.vstack([X[:6], np.full(5, 1e6)])  # the last cluster is empty

    def fit():
        model = kind(7, n_outliers=0.03, init=start, max_iter=12)
        return model.fit(storage(X), sample_weight=weights)

    ours = fit()
    on_the_reference(monkeypatch)
    reference = fit()
    np.testing.assert_array_equal(ours.labels_, reference.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, reference.cluster_centers_, atol=1e-9)
    assert ours.inertia_ == pytest.approx(reference.inertia_, rel=1e-11)


@pytest.mark.parametrize("kind", [KMeans, KMedian])
def test_the_whole_default_solver_runs_on_the_reference(kind, monkeypatch):
    on_the_reference(monkeypatch)
    data = planted(9000, 3, 5, 90)
    model = kind(5, n_outliers=180, random_state=0)
    model.fit(data.X, sample_weight=np.full(len(data.X), 2))
    assert naive.same_partition(model.labels_, data.labels)


@pytest.mark.parametrize(
    "name", ["KMeans", "KMedian", "KMedianPTAS", "SubsetKMeans", "KMedoids", "FuzzyCMeans"]
)
def test_results_do_not_depend_on_the_number_of_shares(name):
    X = np.random.default_rng(0).standard_t(4, (12_000 if name[:4] == "KMea" else 1500, 13))
    fits = set()
    for count in (1, 2, 3, 16):
        with divided_into(count):
            model = getattr(fastclust, name)(6, n_outliers=15, random_state=0).fit(X)
        fits.add((model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.threshold_))
    assert len(fits) == 1


@pytest.mark.parametrize("seed", range(6))
def test_the_search_draws_the_same_numbers_however_it_is_divided(seed):
    X, fits = np.random.default_rng(seed).uniform(size=(1500, 2)), set()
    for count in (1, 6, 16):
        rng = np.random.default_rng(seed)
        with divided_into(count):
            model = KMeans(24, n_outliers=15 * (seed % 2), random_state=rng).fit(X)
        fits.add((model.cluster_centers_.tobytes(), rng.random()))
    assert len(fits) == 1


@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.floats(0, 0.99))
def test_the_cut_among_tied_and_weighted_rows(seed, n, share):
    rng = np.random.default_rng(seed)
    distances, weights = rng.integers(4, size=n) * 1.0, np.append(rng.integers(3, size=n - 1), 1.0)
    m = int(4 * share * weights.sum()) / 4
    cut = Cut.among(distances, weights, m, floor=rng.choice([0.0, 2.5]))
    kept = naive.kept_weights(distances, m, weights)
    np.testing.assert_array_equal(cut.kept_weights(distances, weights), kept)
    np.testing.assert_array_equal(cut.keeps(distances)[weights > 0], kept[weights > 0] > 0)
