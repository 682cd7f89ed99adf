"""Plain NumPy twins of the soft methods."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal


def kept_weights(scores, weights, m):
    """What is left of each weight once ``m`` is taken from the highest scores, later rows first."""
    order = np.lexsort((np.arange(len(scores)), scores))[::-1]
    kept = np.empty(len(scores))
    kept[order] = np.clip(np.cumsum(weights[order]) - m, 0.0, weights[order])
    return kept


def matrices(covariances, k, d):
    """Stacked covariances of any kind as (k, d, d)."""
    if covariances.ndim == 2:
        covariances = covariances[:, :, None] * np.eye(d)
    return np.broadcast_to(covariances, (k, d, d))


def posteriors(X, weights, means, covariances):
    """Each row's log density, and its probabilities."""
    logs = [
        np.log(weight) + np.atleast_1d(multivariate_normal(mean, covariance).logpdf(X))
        for weight, mean, covariance in zip(
            weights, means, matrices(covariances, *means.shape), strict=True
        )
    ]
    return logsumexp(logs, axis=0), softmax(logs, axis=0).T


def memberships(X, centers, fuzziness):
    """The squared distances, and the memberships of rows that lie on no centre."""
    squared = ((X[:, None] - centers) ** 2).sum(axis=2)
    return squared, softmax(-np.log(squared) / (fuzziness - 1), axis=1)


def moments(X, pulls):
    masses = pulls.sum(axis=0)
    means = pulls.T @ X / masses[:, None]
    gaps = X[:, None] - means
    return masses, means, np.einsum("ij,ija,ijb->jab", pulls / masses, gaps, gaps)
