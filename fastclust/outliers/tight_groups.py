"""Noticing that the dropped rows hold a tight group, which may be a small true cluster.

This runs after every trimmed fit, so it must be quick. A few dropped rows are compared pair by
pair. Among many, a grid first points out where they are densest.
"""

from typing import Any

import numpy as np
from scipy.special import pdtrc

from fastclust.data import UNIT_WEIGHTS
from fastclust.engine.problem import Problem
from fastclust.support import notices
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64

_SAMPLE, _PAIRS = 128, 48
_LEAST_ROWS, _LEAST_SAMPLED = 5, 7
_WIDTHS = 1.2, 3.0
"""A group's radius, in multiples of the usual distance between two rows of a kept cluster."""
_SCANNED = 2**15
_PIVOTS, _CELLS, _ANCHORS_PER_CELL, _CONTROLS = 3, 3, 3, 32
_FALSE_ALARMS = 0.01
_CONVINCING = 20
"""So many rows close together, with few around them, are no accident."""


class TightGroupWarning(UserWarning):
    """Some of the rows labelled -1 lie close together, apart from every cluster.

    Attributes
    ----------
    row : int
        The index of one of the group's rows.
    size : int
        About how many rows the group has.
    """

    row: int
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
    # Scattered outliers huddle by chance too, and more so the more crowded they are.
    others = sizes[strays & (apart[anchor] > radius)]
    crowding = float(others.mean()) - 1 if len(others) else 0.0
    needed = min(round(_LEAST_ROWS + 5 * crowding), _CONVINCING)
    return np.flatnonzero(balls[anchor] & (sizes_alone[anchor] >= needed))


def _to_rows(problem: Problem, X: Any, rows: I64) -> F64:
    return problem.metric.to_rows(X, problem.data.take(rows), problem.sources(rows))


def _densest(places: F64, side: float) -> I64:
    """A few rows from the fullest cells of two grids, so that a wall of one hides no group."""
    found = []
    for shift in (0.0, 0.5):
        cells = np.fmin(places / side + shift, 2.0**62).astype(np.int64) % 2**20
        keys = (cells << 20 * np.arange(_PIVOTS)).sum(axis=1)
        values, counts = np.unique(keys, return_counts=True)
        for key in values[np.argsort(-counts, kind="stable")[:_CELLS]]:
            found.append(np.flatnonzero(keys == key)[:_ANCHORS_PER_CELL])
    return np.unique(np.concatenate(found))


def _scan(
    problem: Problem, labels: Any, dropped: I64, usual: float, rng: np.random.Generator
) -> I64:
    """A group among many dropped rows, however small a share of them it is.

    Close rows have close distances to any third, so those to a few pivots serve as coordinates.
    """
    some = problem.data.draw_rows(max(4 * _SAMPLE, 16 * problem.k), rng)
    some = some[labels[some] >= 0]
    kept = np.union1d(some[np.unique(labels[some], return_index=True)[1]], some[:_CONTROLS])
    if not len(kept):
        return dropped[:0]
    X = problem.data.take(dropped)
    parts = (_to_rows(problem, X[part], kept) for part in tables(len(dropped), len(kept)))
    # On short rows NumPy's argmin is several times as quick as its min.
    to_kept = np.concatenate([part[np.arange(len(part)), part.argmin(axis=1)] for part in parts])
    strays = np.flatnonzero(to_kept > _WIDTHS[-1] * usual)  # the others are a cluster's tail
    if len(strays) < _LEAST_ROWS:
        return dropped[:0]
    controls = rng.choice(strays, _CONTROLS)
    to_controls = _to_rows(problem, X, dropped[controls])
    side = _WIDTHS[-1] * usual or float(to_kept[strays].min()) * 1e-9
    with np.errstate(over="ignore", invalid="ignore"):
        anchors = strays[_densest(to_controls[strays, :_PIVOTS], side)]
    to_anchors = _to_rows(problem, X, dropped[anchors])
    clearance = _to_rows(problem, problem.data.take(some), dropped[anchors]).min(axis=0)
    for radius in np.multiply(_WIDTHS, usual):
        sizes, doubled, wider = ((to_anchors <= r * radius).sum(axis=0) for r in (1, 2, 5))
        alone = (4 * doubled <= 5 * sizes) & ((2 * wider <= 3 * sizes) | (sizes >= _CONVINCING))
        alone &= clearance > 1.5 * radius
        best = int((sizes * alone).argmax())
        if not alone[best] or sizes[best] < _LEAST_ROWS:
            continue
        # Scattered rows huddle by chance too, as often as the controls have neighbours.
        others = to_controls[:, to_anchors[controls, best] > 2 * radius] <= radius
        crowding = max(others.sum() - others.shape[1], 0) / max(others.shape[1], 1)
        if len(strays) * pdtrc(sizes[best] - 2, crowding + 1 / _CONTROLS) < _FALSE_ALARMS:
            members: I64 = dropped[to_anchors[:, best] <= radius]
            return members
    return dropped[:0]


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
    usual = float(mates[len(mates) * 3 // 4])
    least = _LEAST_ROWS
    if count < len(dropped):
        scanned = np.sort(rng.choice(dropped, min(len(dropped), _SCANNED), replace=False))
        if len(members := _scan(problem, labels, scanned, usual, rng)):
            return int(members[0]), round(len(dropped) * len(members) / len(scanned))
        least = _LEAST_SAMPLED  # for a group that is too near a cluster for the scan
    for width in _WIDTHS:
        if len(members := _group(apart, to_kept, width * usual)) >= least:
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
