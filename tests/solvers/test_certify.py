"""The paper's two algorithms, with a factor that is proved afterwards."""

import math

import numpy as np
import pytest

from bench.datasets import planted
from fastclust import KMedianPTAS, SubsetKMeans
from fastclust.solvers.bounds import certify
from fastclust.solvers.bounds.solver import Task
from fastclust.solvers.ptas import certified
from reference.brute import best_columns, best_free, instance


@pytest.mark.parametrize("polish", [False, True])
@pytest.mark.parametrize(("estimator", "power"), [(KMedianPTAS, 1), (SubsetKMeans, 2)])
def test_the_proved_factor_holds(estimator, power, polish):
    for seed in range(3):
        X, k, m = instance(seed, 8)[0].astype(np.float32), 1 + seed % 2, seed
        model = estimator(k, n_outliers=m, polish=polish, random_state=seed)
        plain = model.fit(X).guarantee_
        claim = model.set_params(certify=True).fit(X).guarantee_
        ratio = model.inertia_ / best_free(X.astype(float), k, m, power)
        assert ratio <= claim["proved_factor"] <= min(1.2 * ratio, claim["factor"])
        assert claim["confidence"] == 1 and claim["applies"] == plain["applies"]
        assert claim.keys() - plain.keys() == {"proved_factor", "confidence"}


def test_other_metrics_compete_with_medoids():
    X, weights = instance(7, 20)
    model = SubsetKMeans(2, n_outliers=2, metric="manhattan", certify=True, random_state=0)
    claim = model.fit(X, sample_weight=weights).guarantee_
    best = best_columns(np.abs(X[:, None] - X).sum(axis=2) ** 2, 2, weights, 2)
    assert model.inertia_ / best <= claim["proved_factor"] <= 1.05


def test_a_fit_that_costs_nothing_is_optimal():
    model = KMedianPTAS(2, certify=True, random_state=0).fit(np.eye(2).repeat(3, axis=0))
    assert model.guarantee_["proved_factor"] == 1


def test_the_ptas_searches_on_where_only_that_can_help():
    X = planted(200, 2, 6, 4).X
    model = KMedianPTAS(6, n_outliers=4, epsilon=0.1, budget=1, polish=False, random_state=0)
    first = model.fit(X).inertia_
    assert model.set_params(certify=True).fit(X).guarantee_["proved_factor"] <= 1.1
    assert model.inertia_ < first / 1.1


def test_the_ptas_gives_up_and_its_risks_add_up(monkeypatch):
    """With a bound that rises but falls short, each attempt has half the risk of the last."""
    asked, X = [], planted(300, 2, 2).X

    def rising(task, solution, risk, rng):
        asked.append((task.budget, risk))
        return solution.cost * (0.3 + 0.1 * len(asked))

    monkeypatch.setattr(Task, "bound", rising)
    monkeypatch.setattr(Task, "is_sampled", lambda task, risk: risk > 0)
    monkeypatch.setattr(certify, "_PROOF_HOURS", 0)
    monkeypatch.setattr(certified, "ptas", None)  # no search can help a polished fit
    claim = KMedianPTAS(2, certify=True, random_state=0).fit(X).guarantee_
    assert [budget for budget, _ in asked] == list(certify.BUDGETS)
    assert math.fsum(risk for _, risk in asked) < 1 - claim["confidence"] < 0.0011
    assert claim["proved_factor"] == pytest.approx(1 / 0.6)


@pytest.mark.parametrize("estimator", [KMedianPTAS, SubsetKMeans])
def test_certify_must_be_a_flag(estimator, three_groups):
    with pytest.raises(TypeError, match="certify"):
        estimator(3, certify="yes").fit(three_groups)
