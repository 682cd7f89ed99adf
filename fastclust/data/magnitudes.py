"""Refusing rows that lie so close together that their squared distances would underflow."""

import numpy as np

from fastclust.data.base import Data

_LEAST_COST = 1e-302  # smaller squares, and those of nearer rows, lose their digits or become 0
_PROBES = 33  # rows that are looked at: enough that outliers are never most of them


def check_magnitudes(data: Data, name: str = "X") -> None:
    """Judge by the usual gap between a few rows. Equal rows say nothing of the scale."""
    if data.dtype == np.float32 and not len(data.weights):
        return
    X = data.whole().X if data.resident else data.pilot.X
    X = X[:: 1 + X.shape[0] // _PROBES]
    if X.shape[0] < 2:
        return
    gaps = abs(X[1:] / 2 - X[:-1] / 2).max(axis=1)
    gaps = sorted(filter(None, (gaps.toarray() if data.sparse else gaps).tolist()))
    gap = 2 * gaps[len(gaps) // 2] if gaps else 1.0
    weight = min(1.0, data.total_weight / data.shape[0])
    if gaps and gap * gap * weight < _LEAST_COST:
        weighted = f", with weights of about {weight:.0e}," if gap * gap >= _LEAST_COST else ""
        raise ValueError(
            f"The rows of {name} lie about {gap:.0e} apart, so{weighted} their squared distances "
            f"underflow. Rescale {'sample_weight' if weighted else name}: distances must be above "
            "about 1e-150."
        )
