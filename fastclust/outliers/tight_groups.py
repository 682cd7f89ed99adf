"""Noticing that the dropped rows hold a tight group, which may be a small true cluster.

This runs after every trimmed fit, so it reads a few hundred rows however many there are.
"""

from typing import Any

import numpy as np

from fastclust.data import UNIT_WEIGHTS
from fastclust.engine.problem import Problem
from fastclust.support import notices
from fastclust_kernels.arrays import F64, I64

_SAMPLE, _PAIRS = 128, 48
_LEAST_ROWS, _LEAST_SHARE = 5, 0.05
_CONVINCING = 20
"""So many rows close together, with few around them, are no accident."""


class TightGroupWarning(UserWarning):
    """Some of the rows labelled -1 lie close together, apart from every cluster."""

    row: int
    """The index of one of the group's rows."""
    size: int


def _cluster_mates(problem: Problem, labels: Any, rng: np.random.Generator) -> I64:
    """Pairs of kept rows, one after the other, that share a cluster."""
    rows = np.unique(problem.data.draw_rows(16 * _PAIRS, rng))
    rows = rng.permutation(rows[labels[rows] >= 0])
    rows = rows[np.argsort(labels[rows], kind="stable")]
    firsts = np.flatnonzero(labels[rows[1:]] == labels[rows[:-1]])
    firsts = firsts[:: len(firsts) // _PAIRS + 1]
    return np.column_stack([rows[firsts], rows[firsts + 1]]).ravel()


def _group(apart: F64, to_kept: F64, radius: float) -> I64:
    """The most dropped rows within ``radius`` of one of them, if they stand out as a group."""
    strays = to_kept > 1.5 * radius  # the others are a cluster's tail
    balls = (apart <= radius) & strays
    sizes = balls.sum(axis=1) * strays
    around = (apart <= 2 * radius).sum(axis=1) - sizes
    beyond = ((apart <= 5 * radius) & strays).sum(axis=1) - sizes
    sizes_alone = sizes * ((4 * around <= sizes) & ((2 * beyond <= sizes) | (sizes >= _CONVINCING)))
    anchor = int(sizes_alone.argmax())
    # Scattered junk has chance huddles too. How large depends on how crowded the rest of it is.
    others = sizes[strays & (apart[anchor] > radius)]
    crowding = float(others.mean()) - 1 if len(others) else 0.0
    needed = min(round(_LEAST_ROWS + 5 * crowding), _CONVINCING)
    return np.flatnonzero(balls[anchor] & (sizes_alone[anchor] >= needed))


def tight_group(problem: Problem, labels: Any) -> tuple[int, int] | None:
    """Return one row of a tight group among those labelled -1, and about how many it has.

    Tight means that its rows are about as close together as those of a kept cluster.
    """
    rng, data = np.random.default_rng(0), problem.data
    dropped = np.flatnonzero(labels < 0)
    dropped = dropped[data.row_weights[dropped] > 0]
    if len(dropped) < _LEAST_ROWS or not len(kept := _cluster_mates(problem, labels, rng)):
        return None
    count = min(len(dropped), _SAMPLE)
    rows = np.concatenate([np.sort(rng.choice(dropped, count, replace=False)), kept])
    X = data.take(rows)
    table = problem.metric.to_rows(X, X, problem.sources(rows))
    mates = np.sort(table[count::2, count + 1 :: 2].diagonal())
    apart, to_kept = table[:count, :count], table[:count, count:].min(axis=1)
    for width in (1.2, 3.0):
        members = _group(apart, to_kept, width * float(mates[len(mates) * 3 // 4]))
        if len(members) >= _LEAST_SHARE * count:
            return int(rows[members[0]]), round(len(dropped) * len(members) / count)
    return None


def at_hand(problem: Problem) -> Problem:
    """The problem itself if its rows are in memory, or else its pilot sample, to save a pass."""
    data = problem.data
    if data.resident:
        return problem
    rows, firsts = np.unique(data.pilot_rows, return_index=True)
    return problem.on_copy(data.pilot.X[firsts], rows, UNIT_WEIGHTS, problem.m)


def warn_of_tight_group(sample: Problem, labels: Any, n: int, parameter: str) -> None:
    """Warn the caller of ``fit`` if the rows labelled -1, in a sample of ``n``, hold a group."""
    if found := tight_group(sample, labels):
        row, size = sample.sources(np.array([found[0]]))[0], round(found[1] * n / len(labels))
        warning = TightGroupWarning(
            f"The dropped rows hold a tight group of about {size:,} rows, row {row} among them. "
            f"If it is a true cluster, raise {parameter} or lower n_outliers."
        )
        warning.row, warning.size = int(row), size
        notices.warn(warning, stacklevel=5)
