"""The warning of a tight group among the dropped rows."""

import warnings

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bench import datasets
from bench.sections.choosing import warns, with_junk
from fastclust import KMeans, KMedoids, TightGroupWarning
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.outliers.tight_groups import tight_group
from sources import Sliceable


def test_a_trimmed_tight_group_is_reported(three_groups):
    group = 30 + 0.3 * np.random.default_rng(0).normal(size=(6, 2))
    X = np.vstack([with_junk(three_groups, 3), group])
    with pytest.warns(TightGroupWarning, match="about 6 rows, row 303") as caught:
        model = KMeans(3, n_outliers=0.05, random_state=0).fit(X)
    assert caught[0].filename == __file__
    assert (model.labels_ < 0).sum() == 15
    with pytest.warns(TightGroupWarning, match="about 6 rows, row 303"):
        KMedoids(3, n_outliers=0.05, metric="precomputed", random_state=0).fit(cdist(X, X))
    with warnings.catch_warnings():
        warnings.simplefilter("error", TightGroupWarning)
        model.fit(X, sample_weight=np.arange(309) < 303)


def test_a_tight_group_is_found_in_a_sample_of_many_dropped_rows():
    X = datasets.planted(30_000, 8, 5).X
    X = np.vstack([with_junk(X, 300), 60 + np.random.default_rng(0).normal(size=(600, 8))])
    labels = np.append(KMeans(5, random_state=0).fit(X[:30_000]).labels_, np.full(900, -1))
    row, size = tight_group(Problem(as_data(X), 5), labels)
    assert row >= 30_300
    assert size == pytest.approx(600, rel=0.2)


def test_a_tight_group_is_reported_from_rows_that_are_read_in_blocks():
    X = datasets.planted(30_000, 2, 3).X
    X = np.vstack([X, 200 + np.random.default_rng(0).normal(size=(600, 2))])
    with pytest.warns(TightGroupWarning, match=r"about \d{3} rows, row 30[0-5]\d\d "):
        KMeans(3, n_outliers=0.03, random_state=0).fit(Sliceable(X))


@pytest.mark.parametrize("d", [2, 30])
@pytest.mark.parametrize(("size", "spread"), [(8, 0.5), (12, 0.0), (100, 1.0)])
def test_a_tight_group_is_found_whatever_its_share_of_the_dropped_rows(d, size, spread):
    data = datasets.planted(30_000, d, 4, 5000)
    labels = data.labels.copy()
    labels[:1000] = -1  # as if from the clusters' tails
    assert tight_group(Problem(as_data(data.X), 4), labels) is None
    group = 300 + spread * np.random.default_rng(0).normal(size=(size, d))
    X, labels = np.vstack([data.X, group]), np.append(labels, np.full(size, -1))
    row, found = tight_group(Problem(as_data(X), 4), labels)
    assert row >= 30_000
    assert found == pytest.approx(size, rel=0.25)


@pytest.mark.parametrize("d", [1, 2, 10])
def test_many_dropped_rows_raise_no_alarm(d):
    for seed, junk in enumerate(["far", "near", "far", "near"]):
        assert not warns(datasets.planted(20_000, d, 3, 1000, junk, seed=seed).X, 3, 0.1)


@pytest.mark.parametrize("d", [1, 2, 10])
def test_tails_and_scattered_junk_raise_no_alarm(d):
    for seed in range(4):
        X = datasets.planted(1500, d, 3, seed=seed).X
        assert not warns(X, 3, 0.05)
        assert not warns(with_junk(X, 60, seed), 3, 0.05)
        assert not warns(datasets.planted(1500, d, 3, 60, "near", seed=seed).X, 3, 0.05)
