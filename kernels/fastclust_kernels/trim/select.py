"""Selection of the farthest rows.

Rows are ordered by distance and then by index, and weight ``m`` is dropped from the far end.
A *cut* is the last row that keeps any weight: its distance, its index and what it keeps.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    routine,
    serial_kernel,
)
from fastclust_kernels.simd.rows import BATCH, list_from, stripe, weight


@inline_routine
def is_counted(distance: float, i: int, threshold: float, boundary: int) -> bool:
    """Whether row ``i`` comes before the cut. The boundary row itself does not."""
    return (distance < threshold) | ((distance == threshold) & (i < boundary))


def allowance(m: float) -> float:
    """``m`` and a hair more: rounding in a sum of weights must not keep a sliver of an outlier."""
    return m + max(min(1e-10 * m, 0.01), 1e-12 * m)  # under one row, for counts up to 10¹²


_allowance = inline_routine(allowance)


@routine
def _quickselect(values: F64, weights: F64, count: int, m: float) -> float:
    """Reorder the first ``count`` entries and return the largest value not wholly dropped."""
    low, high, pivot = 0, count, 0.0
    state = np.uint64(count)
    while low < high:
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        pivot = values[low + signed(state >> np.uint64(16)) % (high - low)]
        split, above, tied = low, 0.0, 0.0
        for i in range(low, high):  # without branches: they would be mispredicted half the time
            value, mass = values[i], weights[i]
            values[i], weights[i] = values[split], weights[split]
            values[split], weights[split] = value, mass
            split += value > pivot
            above += mass * (value > pivot)
            tied += mass * (value == pivot)
        if above > m:
            high = split
        elif above + tied > m:
            break
        else:
            m -= above + tied
            low = end = split
            for i in range(split, high):
                values[end], weights[end] = values[i], weights[i]
                end += values[i] < pivot
            high = end
    return pivot


@routine
def _select_from(values: F64, weights: F64, m: float, floor: float, top: F64, masses: F64) -> float:
    """Select among the values from ``floor`` up. Return -1 if these weigh too little."""
    count, mass = signed(0), 0.0
    for i in range(len(values)):
        if values[i] >= floor:
            top[count], masses[count] = values[i], weight(weights, i)
            mass += masses[count]
            count += 1
    return _quickselect(top, masses, count, _allowance(m)) if mass > _allowance(m) else -1.0


@routine
def largest_kept(
    values: F64, weights: F64, m: float, scratch_values: F64, scratch_weights: F64
) -> float:
    """The largest of some non-negative values that is not wholly dropped, or 0 if all are."""
    return max(0.0, _select_from(values, weights, m, 0.0, scratch_values, scratch_weights))


@allocating_routine
def find_cut(values: F64, weights: F64, m: float, floor: float) -> tuple[float, int, float]:
    """Return the cut, looking only at values from ``floor`` up. Its row is -1 if it is lower."""
    n = len(values)
    threshold = _select_from(values, weights, m, floor, np.empty(n), np.empty(n))
    if threshold < 0.0:
        return 0.0, -1, 0.0
    dropped = 0.0
    for i in range(n):
        if values[i] > threshold:
            dropped += weight(weights, i)
    boundary = 0
    for i in range(n - 1, -1, -1):
        if values[i] == threshold:
            boundary = i
            dropped += weight(weights, i)
            if dropped > _allowance(m):
                break
    return threshold, boundary, min(weight(weights, boundary), max(dropped - m, 0.0))


@serial_kernel
def cut(
    values: Reads[F64, "n"], weights: Reads[F64, "n or 0"], m: float, floor: float
) -> tuple[float, int, float]:
    """``find_cut`` among all values. A ``floor`` a little below the threshold saves time."""
    found = find_cut(values, weights, m, floor)
    return find_cut(values, weights, m, np.float64(0.0)) if found[1] < 0 < floor else found


@kernel
def trimmed_labels(
    values: Reads[F64, "n"],
    labels: Reads[I32, "n"],
    threshold: float,
    boundary: int,
    out: Writes[I32, "n"],
) -> None:
    """Copy the labels of the rows up to the boundary row, and give the others -1."""
    for i in prange(len(out)):
        out[i] = labels[i] if is_counted(values[i], signed(i), threshold, boundary + 1) else -1


@kernel
def copy_labels(labels: Reads[I32, "n or 0"], out: Writes[I32, "n"]) -> None:
    """Copy ``labels``, or write -1 if they are empty. Threads share the touching of new memory."""
    for i in prange(len(out)):
        out[i] = labels[i] if len(labels) else -1


@allocating_routine
def _survey_rows(
    values: F64, weights: F64, low: float, high: float, start: int, stop: int, rows: I32
) -> tuple[int, float]:
    count, above, listed = 0, 0.0, np.empty(BATCH + 4, np.int64)
    for first in range(start, stop, BATCH):
        for r in range(list_from(values, low, first, min(stop, first + BATCH), listed)):
            i = listed[r]
            above += weight(weights, i) * (values[i] > high)
            rows[start + count] = i
            count += (values[i] >= low) & (values[i] <= high)
    return count, above


@kernel
def survey(
    values: Reads[F64, "n"],
    weights: Reads[F64, "n or 0"],
    low: float,
    high: float,
    rows: Writes[I32, "n"],
    counts: Writes[I64, "stripes"],
    above: Writes[F64, "stripes"],
) -> int:
    """List the rows within ``[low, high]``, in order, and weigh those above for each stripe."""
    n, stripes = len(values), len(counts)
    for s in prange(stripes):
        start, stop = stripe(n, signed(s), stripes)
        counts[s], above[s] = _survey_rows(values, weights, low, high, start, stop, rows)
    found = 0
    for t in range(stripes):
        for r in range(counts[t]):
            rows[found + r] = rows[n * t // stripes + r]
        found += counts[t]
    return found
