"""Small instances and their optima, by plain enumeration."""

import itertools

import numpy as np
from scipy.optimize import linprog


def trimmed(costs, weights, m):
    """The weighted sum along the last axis, without the costliest weight ``m``."""
    order = np.argsort(-costs, axis=-1)
    kept = np.clip(np.cumsum(weights[order], axis=-1) - m, 0, weights[order])
    return (kept * np.take_along_axis(costs, order, axis=-1)).sum(axis=-1)


def best_columns(table, k, weights, m):
    """The least trimmed cost of any ``k`` columns of a rows-by-candidates table."""
    subsets = list(itertools.combinations(range(table.shape[1]), min(k, table.shape[1])))
    return trimmed(table.T[np.array(subsets)].min(axis=1), weights, m).min()


def _free_cost(X, power):
    if power == 2:
        return ((X - X.mean(axis=0)) ** 2).sum()
    at_row, center = np.linalg.norm(X[:, None] - X, axis=2).sum(axis=1).min(), X.mean(axis=0)
    for _ in range(60):
        pulls = 1 / np.maximum(np.linalg.norm(X - center, axis=1), 1e-12)
        center = pulls @ X / pulls.sum()
    return min(at_row, np.linalg.norm(X - center, axis=1).sum())


def best_free(X, k, m, power):
    """The least cost of any partition of all but ``m`` rows, each part at its best centre."""
    n = len(X)
    masks = np.arange(2**n)
    members = (masks[:, None] >> np.arange(n) & 1).astype(bool)
    single = np.array([0.0] + [_free_cost(X[rows], power) for rows in members[1:]])
    best, inside = single, masks[:, None] & masks == masks
    for _ in range(k - 1):
        best = np.where(inside, best[masks[:, None] ^ masks] + single, np.inf).min(axis=1)
    return best[members.sum(axis=1) == n - m].min()


def instance(seed, n):
    """Rows and weights: smooth, tied or heavy-tailed, and unit, whole or fractional."""
    rng = np.random.default_rng(seed)
    X = [rng.random((n, 2)), 1.0 * rng.integers(0, 6, (n, 2)), rng.standard_t(1, (n, 3))][seed % 3]
    whole = 1.0 * rng.integers(0, 4, n) + (np.arange(n) < 8)
    return X, [np.ones(n), whole, 0.1 + 2 * rng.random(n)][seed // 3 % 3]


def relaxed_optimum(table, k, weights, m):
    """The optimum of the linear programme in which centres may be open in part."""
    n, t = table.shape
    served = np.hstack([np.kron(np.eye(n), np.ones(t)), np.zeros((n, t))])
    if_open = np.hstack([np.eye(n * t), -np.tile(np.eye(t), (n, 1))])
    return linprog(
        np.append(weights[:, None] * table, np.zeros(t)),
        A_ub=np.vstack([if_open, served]),
        b_ub=np.append(np.zeros(n * t), np.ones(n)),
        A_eq=[weights @ served, np.append(np.zeros(n * t), np.ones(t))],
        b_eq=[weights.sum() - m, k],
        bounds=(0, 1),
    ).fun
