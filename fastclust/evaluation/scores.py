"""Scores that compare cluster labels with known classes."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics.cluster import contingency_matrix


def mapped_accuracy(y_true: ArrayLike, labels: ArrayLike) -> float:
    """Return the share of rows that belong to the most frequent class of their cluster.

    This is the accuracy of Sai et al. (2024), also called purity. Several clusters may map to
    one class, so it never falls when a cluster is split: compare it only at equal ``k``.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The classes, numbers or strings. The number -1 marks a true outlier.
    labels : array-like of shape (n_samples,)
        Integer cluster labels, with -1 for outliers. Outliers are no cluster and no class: a
        row with -1 in either argument is right only if it has -1 in both.

    Returns
    -------
    float
        Between 0 and 1.

    Examples
    --------
    >>> mapped_accuracy(["a", "a", "b", "b"], [1, 1, 0, -1])
    0.75
    """
    classes, found = np.asarray(y_true), np.asarray(labels)
    if classes.ndim != 1 or classes.shape != found.shape or not classes.size:
        raise ValueError(
            "y_true and labels must be one-dimensional, equally long and not empty; "
            f"their shapes are {classes.shape} and {found.shape}."
        )
    for name, values in (("y_true", classes), ("labels", found)):
        missing = np.flatnonzero((values != values) | (values == np.array(None)))
        if missing.size:
            raise ValueError(f"{name} has a missing value in row {missing[0]}.")
    noise, dropped = classes == -1, found == -1
    both = ~noise & ~dropped
    right = np.count_nonzero(noise & dropped)
    if both.any():
        right += contingency_matrix(classes[both], found[both], sparse=True).max(axis=0).sum()
    return float(right / len(found))
