"""What the fit of one group will do, as a function of its own shape and the effort alone.

A single fit may search for some milliseconds, since nobody waits for less. Thousands of fits may
not, so a group gets a share of the default solver's swaps, on fewer rows.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.solvers.column import LONG_COLUMN, most_entries
from fastclust.solvers.search.plan import Shape, plan_swaps
from fastclust.support.work import SCALAR, scan_work
from fastclust_kernels.arrays import F64, I64, Bools

GIANT = 1e9
"""From this work in a first pass, a group repays the default solver's samples and all threads."""
_LEAST_ROWS, _ROWS = 1920, 7.5
"""The rows on which to seed and swap, in all and for each centre."""
_DRAWS = 8
"""For each seed. Outliers double them; where batches will move the seeds far, half are enough."""
_SWAPS = 0.1
"""The share of the default solver's swaps. Rounds go on for as long as they gain."""
_FEW_CENTRES = 3
"""Up to so many, seeding seldom misses a cluster, and swaps would triple the time."""
_BATCH_ROWS, _BATCHES = 24, 10
"""Then come a few steps on each of some fresh samples, with so many rows for each centre. They cost
less than passes over all rows, and their noise shakes many centres out of shallow minima."""
_STEPS, _LEAST_GAIN = 100, 5e-4
_NOISE = 0.35
"""The means of n rows cost about k / n more on new rows. A pass must save this share of that."""
_SINGLE_MOVES = 64
"""Up to so many rows for each centre, one row moves a mean enough for Hartigan's moves to pay."""
_SIZES_PER_OCTAVE = 2


class GroupPlan(NamedTuple):
    sample_rows: float
    draws: int
    neighbourhood: int
    width: int
    patience: int
    ties: int
    rounds: int
    progress: float
    """The last six are the budget of the swaps."""
    batch_rows: int
    batches: int
    steps: int
    least_gain: float
    single_moves: bool
    entries: float
    """The largest table for one column with outliers."""


def plan_group(shape: Shape, effort: float) -> GroupPlan:
    n, k, more = shape.n, shape.k, max(1.0, effort)
    sample, batch = int(max(_LEAST_ROWS, _ROWS * k) * more), _BATCH_ROWS * k
    # A sample would blur the cut, and one of most rows would save too little.
    sampled = not shape.trims and n > 2 * sample
    swaps = plan_swaps(shape, sample if sampled else n, _SWAPS * effort)
    if k == 1 or (k * effort <= _FEW_CENTRES and not shape.trims):
        swaps = swaps._replace(rounds=0)
    batched = sampled and sample < batch < n / 3
    return GroupPlan(
        sample if sampled else math.inf,
        _DRAWS // 2 if batched else _DRAWS * (2 if shape.trims else 1),
        *swaps,
        batch,
        _BATCHES * batched,
        _STEPS,
        max(_LEAST_GAIN, _NOISE * k / n * batched) / max(effort, 0.1) ** 2,
        n <= _SINGLE_MOVES * k * more,
        most_entries(effort),
    )


class Plans(NamedTuple):
    """For each group."""

    table: F64
    """The fields of its ``GroupPlan``."""
    work: F64
    """Roughly."""
    giant: Bools


def plan_groups(sizes: I64, d: int, k: int, outliers: F64, effort: float) -> Plans:
    """Groups of about the same size share a plan, so that few have to be made."""
    classes = 2 * np.ceil(_SIZES_PER_OCTAVE * np.log2(sizes)).astype(np.int64) + (outliers > 0)
    table = np.zeros((classes.max() + 1, len(GroupPlan._fields)))
    passes = np.zeros(len(table))
    for each in np.flatnonzero(np.bincount(classes)).tolist():
        shape = Shape(int(2 ** (each // 2 / _SIZES_PER_OCTAVE)), d, k, trims=bool(each % 2))
        table[each], passes[each] = plan_group(shape, effort), shape.pass_work
    work = 10 * max(1.0, effort) * passes[classes]
    giant = passes[classes] * max(1.0, effort / 10) > GIANT
    if d == 1:  # the exact solver is sequential, so it is best run beside other groups
        entries = np.minimum(k * outliers * sizes, most_entries(effort))
        work = (entries + 4 * sizes) * scan_work(1, 4 * SCALAR, 1)
        giant = sizes >= LONG_COLUMN
    return Plans(table[classes], work, giant)
