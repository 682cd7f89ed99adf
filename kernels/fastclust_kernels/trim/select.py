"""Selection of the farthest rows.

Rows are ordered by distance and then by index, and weight ``m`` is dropped from the far end.
A *cut* is the last row that keeps any weight: its distance, its index and what it keeps.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    routine,
    serial_kernel,
)
from fastclust_kernels.simd.rows import BATCH, list_from, stripe, weight

_BINS = 128  # more take fewer rounds, but longer to clear and to read


@inline_routine
def is_counted(distance: float, i: int, threshold: float, boundary: int) -> bool:
    """Whether row ``i`` comes before the cut. The boundary row itself does not."""
    return (distance < threshold) | ((distance == threshold) & (i < boundary))


def allowance(m: float) -> float:
    """``m`` and a hair more: rounding in a sum of weights must not keep a sliver of an outlier."""
    return m + max(min(1e-10 * m, 0.01), 1e-12 * m)  # under one row, for counts up to 10¹²


_allowance = inline_routine(allowance)


@inline_routine
def _key(value: float) -> int:
    """The bits of non-negative floats sort as integers."""
    return int(np.float64(abs(value)).view(np.int64))


@allocating_routine
def select(values: F64, weights: F64, count: int, m: float) -> tuple[float, float]:
    """The largest of the first ``count`` values that is not wholly dropped, and the weight above.

    The value is -1 if all are dropped. A histogram of the keys shows which bin holds it, and only
    that bin's entries go on to the next round, at the front of both arrays.
    """
    bins, above, most, first = np.empty(_BINS), 0.0, _allowance(m), True
    while True:
        low, high = signed(2**63 - 1), signed(0)
        for i in range(np.uint64(count)):
            low, high = min(low, _key(values[i])), max(high, _key(values[i]))
        shift = 0
        while (high - low) >> shift >= _BINS:
            shift += 1
        for b in range(_BINS):
            bins[b] = 0.0
        for i in range(np.uint64(count)):
            bins[np.uint64((_key(values[i]) - low) >> shift)] += weights[i]
        chosen, beyond = -1, above
        for b in range(_BINS - 1, -1, -1):
            if bins[b] > 0.0:
                chosen, above, beyond = b, beyond, beyond + bins[b]
                if beyond > most:
                    break
        if first and not beyond > most:  # later, the parts of a bin may round to a hair less
            return -1.0, beyond
        if low == high:
            return abs(values[0]), above
        kept, first = np.uint64(0), False
        for i in range(np.uint64(count)):
            value = values[i]
            values[kept], weights[kept] = value, weights[i]
            kept += np.uint64((_key(value) - low) >> shift == chosen)
        count = signed(kept)


@routine
def copy_from(
    values: F64, weights: F64, floor: float, start: int, stop: int, top: F64, masses: F64
) -> int:
    """Copy a run's values from ``floor`` up, with their weights, to where the run starts."""
    end = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        value = values[i]
        top[end], masses[end] = value, weights[i] if len(weights) else 1.0
        end += np.uint64(value >= floor)
    return signed(end) - start


@routine
def largest_kept(
    values: F64, weights: F64, m: float, scratch_values: F64, scratch_weights: F64
) -> float:
    """The largest of some non-negative values that is not wholly dropped, or 0 if all are."""
    count = copy_from(values, weights, 0.0, signed(0), len(values), scratch_values, scratch_weights)
    return max(0.0, select(scratch_values, scratch_weights, count, m)[0])


@allocating_routine
def find_cut(values: F64, weights: F64, m: float, floor: float) -> tuple[float, int, float]:
    """Return the cut, looking only at values from ``floor`` up. Its row is -1 if it is lower."""
    n, top, masses = len(values), np.empty(len(values)), np.empty(len(values))
    count = copy_from(values, weights, floor, signed(0), n, top, masses)
    threshold, dropped = select(top, masses, count, m)
    if threshold < 0.0:
        return 0.0, -1, 0.0
    boundary = 0
    for i in range(n - 1, -1, -1):
        if values[np.uint64(i)] == threshold:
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


@routine
def close_ranks(items: NDArray[Any], counts: I64) -> int:
    """Join the lists that equal stripes wrote where they start, and return the whole's length."""
    end = np.uint64(0)
    for s in range(len(counts)):
        start = stripe(len(items), s, len(counts))[0]
        for i in range(np.uint64(start), np.uint64(start + counts[s])):
            items[end] = items[i]
            end += np.uint64(1)
    return signed(end)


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
    return close_ranks(rows, counts)
