"""The assignment under limits on size, as a linear programme for SciPy's HiGHS."""

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp


def squared_distances(X, centers, bins):
    """A column for each centre, and one of zeros for the outliers if ``bins`` is one more."""
    table = np.square(np.asarray(X, float)[:, None] - np.asarray(centers, float)).sum(axis=2)
    return np.pad(table, [(0, 0), (0, bins - len(centers))])


def least_transport_cost(table, weights, lower, upper, whole=False):
    """The least cost with loads within the limits, or None. Rows may be split unless ``whole``."""
    n, bins = table.shape
    constraints = [
        LinearConstraint(sparse.kron(sparse.eye(n), np.ones((1, bins))), 1, 1),
        LinearConstraint(sparse.kron(weights[None], sparse.eye(bins)), lower, upper),
    ]
    costs = (weights[:, None] * table).ravel()
    return milp(costs, constraints=constraints, integrality=int(whole)).fun
