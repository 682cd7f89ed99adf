"""Filling missing values from the centre that a row is nearest to in the cells that it has."""

import numpy as np

from fastclust_kernels.arrays import F64, frozen
from fastclust_kernels.prepare.missing import fill_from_nearest

_WORK = 1 << 27
"""Multiply-adds in one call, so that Ctrl-C is heard."""


def filled(X: F64, donors: F64) -> F64:
    """Return ``X`` without NaN. A filled cell adds nothing to the distance from its donor.

    Ties, as for a row with no cells at all, go to the first donor.
    """
    if donors.ndim != 2 or not len(donors) or donors.shape[1] != X.shape[1]:
        raise ValueError(f"Centres of shape {donors.shape} cannot fill rows of shape {X.shape}.")
    if not np.isnan(X).any():
        return X
    X = np.array(X, np.float64, order="C")
    donors, step = frozen(donors.astype(np.float64)), _WORK // donors.size + 1
    for start in range(0, len(X), step):
        fill_from_nearest(donors, X[start : start + step])
    return X
