"""How far a fitted model can be from the best possible."""

import math
from typing import Any

from fastclust.engine.problem import Problem
from fastclust.engine.sphere import OnSphere
from fastclust.estimators.any_metric import AnyMetricClusterer
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.kernel import KernelKMeans
from fastclust.solvers.bounds.solver import Task
from fastclust.support import parameters


def _risk(confidence: Any) -> float:
    """The chance of a wrong bound that the caller accepts."""
    if confidence is None:
        return 0.0
    # Below about 1e-16 the difference would round to 1, which promises nothing.
    return min(1 - parameters.number("confidence", confidence, 0.0, 1.0, strict=True), 1 - 1e-9)


def lower_bound(
    model: Any,
    X: Any,
    sample_weight: Any = None,
    *,
    budget: int = 1000,
    confidence: float | None = None,
    random_state: Any = None,
) -> float:
    """Prove that no solution to a fitted model's problem costs less than the value returned.

    So the model costs at most ``model.inertia_ / bound`` times the optimum. A proof takes time in
    proportion to the rows, and a bound with a ``confidence`` only reads them.

    Parameters
    ----------
    model : fitted estimator with centres, such as `KMeans`, `KMedian` or `KMedoids`
    X, sample_weight
        What the model was fitted to: dense rows in memory, in a file or in Dask.
    budget : int, default=1000
        More buys a closer bound with time. The bound holds at any budget.
    confidence : float in (0, 1], optional
        Bound a sample of about ``40 * budget`` rows. The result then holds with at least this
        probability. Smaller data still gets a proof, and so does a confidence of 1.
    random_state : int, Generator or RandomState, optional
        Seeds the sample. A proof is the same every time.

    Raises
    ------
    ValueError
        If the work would take more than about an hour on one core.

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
    budget, risk = parameters.whole("budget", budget), _risk(confidence)
    rng = parameters.generator(random_state if risk or random_state is not None else 0)
    posed, centers = model._against(model._new_data(X, sample_weight))
    if isinstance(posed, OnSphere):
        raise TypeError("lower_bound has no bound for free centres with metric='cosine'.")
    data, posed.m = posed.data, float(model.n_outliers_)
    if data.sparse:
        raise TypeError("lower_bound needs a dense X. Pass X.toarray().")
    # A model may serve a row by another centre than the nearest, and the optimum never does.
    problem = Problem(data, posed.k, posed.m, posed.power, posed.metric)
    task = Task(
        problem, isinstance(model, AnyMetricClusterer) and model._centers_are_rows(), budget
    )
    task.check(risk, "Lower budget, or fit and bound fewer rows or clusters.")
    solution = posed.evaluate(centers) if posed.m < data.total_weight else None
    fitted = getattr(model, "inertia_", None)  # a model loaded from a file has none
    if solution is None or not (
        fitted is None or math.isclose(solution.cost, fitted, rel_tol=1e-6)
    ):
        raise ValueError(
            "X and sample_weight must be the ones that the model was fitted to, but its centres "
            "do not cost inertia_ on them."
        )
    return task.bound(solution if type(posed) is Problem else problem.evaluate(centers), risk, rng)
