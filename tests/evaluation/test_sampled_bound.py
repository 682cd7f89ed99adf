"""Bounds from samples: the margin for chance, the rate of failure, and rows in storage."""

import dask.array as da
import numpy as np
import pytest
from scipy.stats import poisson

from bench.datasets import planted
from fastclust import KMeans, lower_bound
from fastclust.data import InMemory
from fastclust.engine.problem import Problem
from fastclust.solvers.bounds import sampled
from fastclust.solvers.bounds.methods import Method
from fastclust.solvers.bounds.pilot import Plan


@pytest.mark.parametrize("risk", [0.5, 0.1, 1e-3, 1e-9])
def test_the_margin_covers_the_poisson_tail(risk):
    """Terms that are all 1 are the worst case."""
    for mean in (0.01, 0.5, 3, 40, 1e4):
        too_many = next(x for x in range(int(mean), 10**6) if sampled.least_mean(x, risk) > mean)
        assert poisson.sf(too_many - 1, mean) <= risk
    assert sampled.least_mean(1e6, risk) > 0.99e6


@pytest.mark.parametrize("m", [0, 30])
def test_the_rate_of_failure_stays_below_the_risk(monkeypatch, m):
    """The sample is charged its cost under the best centres: no method proves more."""
    rng = np.random.default_rng(0)
    X, weights = rng.standard_t(3, (2000, 1)), rng.uniform(0, 2, 2000)
    problem = Problem(InMemory(X, weights), 1, m)
    best = problem.evaluate(KMeans(1, n_outliers=m, tol=0).fit(X, None, weights).cluster_centers_)
    plan = Plan(Method(lambda group: group.cost, 10**6, 0, 0.0), 1.0, best.cut.threshold**2)
    monkeypatch.setattr(sampled, "make_plan", lambda *_: plan)
    monkeypatch.setattr(sampled, "sum_of_groups", lambda group, _: group.cost)

    def shares(risk):
        found = [sampled.sampled_bound(problem, best, [], 1000, risk, rng) for _ in range(400)]
        return np.array(found) / best.cost

    assert 0.02 < (shares(0.5) > 1).mean() <= 0.5
    assert (shares(0.1) > 1).mean() <= 0.1
    assert shares(1 - 1e-9).mean() == pytest.approx(1, abs=0.015)  # the sample has no bias


class _Counted:
    def __init__(self, X):
        self.X, self.shape, self.dtype, self.rows_read = X, X.shape, X.dtype, 0

    def __getitem__(self, rows):
        self.rows_read += len(self.X[rows])
        return self.X[rows]


def test_files_and_dask(tmp_path):
    X = planted(30_000, 12, 3, 300, imbalance=300).X.astype(np.float32)
    model = KMeans(3, n_outliers=300, random_state=0).fit(X)
    np.save(tmp_path / "X.npy", X)
    forms = X, np.load(tmp_path / "X.npy", mmap_mode="r"), da.from_array(X, 7000), _Counted(X)
    for form in forms:
        bound = lower_bound(model, form, budget=40, confidence=0.99, random_state=0)
        assert 0.7 * model.inertia_ <= bound <= model.inertia_
    assert forms[-1].rows_read <= 3 * len(X)  # the pilot, the check of inertia_, and the sample


def test_a_proof_of_a_dask_array_is_that_of_the_array():
    X = planted(900, 12, 3, 9).X
    model = KMeans(3, n_outliers=9, random_state=0).fit(X)
    in_memory = lower_bound(model, X, budget=20)
    assert lower_bound(model, da.from_array(X, 250), budget=20) == pytest.approx(in_memory, 0.02)
    assert lower_bound(model, X, budget=20, confidence=0.5) == in_memory
