"""How far a fitted model can be from the best possible."""

import math
from typing import Any

import numpy as np

from fastclust.engine.sphere import OnSphere
from fastclust.estimators.any_metric import AnyMetricClusterer
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.kernel import KernelKMeans
from fastclust.solvers.discrete.lower_bounds import bound_free, bound_medoids
from fastclust.support import parameters

_MOST_ROWS = 20_000
_ROWS_PER_ROOT = 3650  # about 3 n² / k costs are kept, so this allows 40 million


def lower_bound(model: Any, X: Any, sample_weight: Any = None, *, budget: int = 1000) -> float:
    """Prove that no solution to a fitted model's problem costs less than the value returned.

    So the model is at most ``model.inertia_ / bound - 1`` above the optimum. The bound is close
    for medoids and for free centres in a few dimensions, and looser for free centres in many.

    Parameters
    ----------
    model : fitted estimator with centres, such as `KMeans`, `KMedian` or `KMedoids`
    X, sample_weight
        What the model was fitted to.
    budget : int, default=1000
        The work, in passes over the costs between near rows. The bound holds at any budget.

    Raises
    ------
    ValueError
        If there are more than 20,000 rows, or ``3650 * sqrt(max(k, 3))`` if that is fewer.

    Examples
    --------
    >>> from fastclust import KMedoids
    >>> X = [[0.0], [1.0], [5.0], [99.0]]
    >>> round(lower_bound(KMedoids(1, n_outliers=1).fit(X), X), 3)
    5.0
    """
    if not isinstance(model, CenterClusterer) or isinstance(model, KernelKMeans):
        raise TypeError(
            "model must be a fastclust estimator that minimises distances to centres, "
            f"such as KMeans, KMedian or KMedoids, got {type(model).__name__}."
        )
    budget = parameters.whole("budget", budget)
    problem, centers = model._against(model._new_data(X, sample_weight))
    if isinstance(problem, OnSphere):
        raise TypeError("lower_bound has no bound for free centres with metric='cosine'.")
    data, problem.m = problem.data, float(model.n_outliers_)
    if data.sparse:
        raise TypeError("lower_bound needs a dense X. Pass X.toarray().")
    most = min(_MOST_ROWS, int(_ROWS_PER_ROOT * math.sqrt(max(problem.k, 3))))
    if data.shape[0] > most:
        raise ValueError(
            f"lower_bound compares all pairs of rows, and its limit with {problem.k} clusters is "
            f"{most:,} rows, but X has {data.shape[0]:,}. Fit and bound a sample instead."
        )
    solution = problem.evaluate(centers) if problem.m < data.total_weight else None
    fitted = getattr(model, "inertia_", None)  # a model loaded from a file has none
    if solution is None or not (
        fitted is None or math.isclose(solution.cost, fitted, rel_tol=1e-6)
    ):
        raise ValueError(
            "X and sample_weight must be the ones that the model was fitted to, but its centres "
            "do not cost inertia_ on them."
        )
    if solution.cost == 0:
        return 0.0
    weights = data.row_weights
    rows = np.flatnonzero(weights)
    if not data.resident or len(rows) < len(weights):
        problem = problem.on_rows(rows, weights[rows], problem.m)
    on_rows = isinstance(model, AnyMetricClusterer) and model._centers_are_rows()
    return (bound_medoids if on_rows else bound_free)(problem, solution, budget)
