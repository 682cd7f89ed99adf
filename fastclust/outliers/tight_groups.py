"""Noticing that the dropped rows hold a tight group, which may be a small true cluster.

This runs after every trimmed fit, so it must be quick. It only narrows the dropped rows down to
the crowded spots, of which there are usually none. ``groups`` then says where a group ends.
"""

import math
from typing import Any

import numpy as np
from scipy.special import pdtrc

from fastclust.data import UNIT_WEIGHTS
from fastclust.engine.problem import Problem
from fastclust.outliers.groups import groups
from fastclust.support import notices
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64

_LEAST_ROWS = 5
_PAIRS = 48  # of rows that share a cluster: their distances give the *usual* one
_NARROWEST, _WIDEST = 1.2, 3.0  # a group's radius, in usual distances
_APART = 1.5  # a group's least distance from the kept rows, in its radii
_SCANNED, _KEPT, _PER_SPOT = 2**15, 512, 64
"""The most rows that are sampled: of the dropped, of the kept, and of each crowded spot."""
_ALL_PAIRS = 128  # among more strays, a grid points out where they are densest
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


def _usual_distance(problem: Problem, kept: I64, labels: Any) -> float | None:
    """The upper quartile of the distances between ``kept`` rows that share a cluster."""
    kept = kept[np.argsort(labels[kept], kind="stable")]
    firsts = np.flatnonzero(labels[kept[1:]] == labels[kept[:-1]])
    if not len(firsts := firsts[:: len(firsts) // _PAIRS + 1]):
        return None
    apart = np.sort(_between(problem, kept[firsts], kept[firsts + 1]).diagonal())
    return float(apart[len(apart) * 3 // 4])


def _between(problem: Problem, rows: I64, others: I64) -> F64:
    take = problem.data.take
    return problem.metric.to_rows(take(rows), take(others), problem.sources(others))


def _to_nearest(problem: Problem, rows: I64, others: I64) -> F64:
    parts = (_between(problem, rows[part], others) for part in tables(len(rows), len(others)))
    # On short rows NumPy's argmin is several times as quick as its min.
    return np.concatenate([part[np.arange(len(part)), part.argmin(axis=1)] for part in parts])


def _densest(places: F64, side: float) -> I64:
    """A few rows from the fullest cells of two grids, so that a wall of one hides no group."""
    found = []
    for shift in (0.0, 0.5):
        with np.errstate(over="ignore", invalid="ignore"):
            cells = np.fmin(places / side + shift, 2.0**62).astype(np.int64) % 2**20
        keys = (cells << 20 * np.arange(_PIVOTS)).sum(axis=1)
        values, counts = np.unique(keys, return_counts=True)
        for key in values[np.argsort(-counts, kind="stable")[:_CELLS]]:
            found.append(np.flatnonzero(keys == key)[:_ANCHORS_PER_CELL])
    return np.unique(np.concatenate(found))


def _crowded(problem: Problem, strays: I64, usual: float, rng: np.random.Generator) -> I64:
    """Some strays from each spot that holds enough for a group, and thins out at its edge.

    Close rows have close distances to any third, so those to a few pivots serve as coordinates.
    """
    anchors, most = strays, len(strays)
    if len(strays) > _ALL_PAIRS:
        places = _between(problem, strays, rng.choice(strays, _PIVOTS))
        anchors = strays[_densest(places, _WIDEST * usual or float(np.median(places)) * 1e-9)]
        most = _PER_SPOT
    spans, found = _between(problem, strays, anchors).T, [strays[:0]]
    for radius in np.multiply([_NARROWEST, _WIDEST], usual):
        sizes, wider = (spans <= radius).sum(axis=1), (spans <= 1.5 * radius).sum(axis=1)
        spots = spans[(sizes >= _LEAST_ROWS) & (4 * wider <= 5 * sizes)] <= radius
        found += [strays[spot][:most] for spot in spots]
    return np.unique(np.concatenate(found))


def _is_chance(problem: Problem, strays: I64, first: I64, radius: float, size: int) -> bool:
    """Scattered rows huddle by chance too, as often as a few others have neighbours."""
    controls = np.random.default_rng(0).permutation(strays)[:_CONTROLS]
    controls = controls[_between(problem, controls, first)[:, 0] > 2 * radius]
    near = (_between(problem, strays, controls) <= radius).sum() if len(controls) else 0
    crowding = max(near - len(controls), 0) / max(len(controls), 1)
    return bool(len(strays) * pdtrc(size - 2, crowding + 1 / _CONTROLS) >= _FALSE_ALARMS)


def tight_group(problem: Problem, labels: Any) -> tuple[int, int] | None:
    """Return one row of a tight group among those labelled -1, and about how many it has.

    Tight means that its rows are about as close together as those of a kept cluster.
    """
    rng, data = np.random.default_rng(0), problem.data
    rows = np.flatnonzero(labels < 0)
    rows = rows[data.row_weights[rows] > 0]
    if (count := len(rows)) < _LEAST_ROWS:
        return None
    kept = rng.permutation(np.unique(data.draw_rows(max(_KEPT, 16 * problem.k), rng)))
    kept = kept[labels[kept] >= 0]
    if (usual := _usual_distance(problem, kept, labels)) is None:
        return None
    if count > _SCANNED:
        rows = np.sort(rng.choice(rows, _SCANNED, replace=False))
    some = np.union1d(kept[np.unique(labels[kept], return_index=True)[1]], kept[:_CONTROLS])
    strays = rows[_to_nearest(problem, rows, some) > _APART * _NARROWEST * usual]  # in no tail
    if len(strays) < _LEAST_ROWS or not len(crowded := _crowded(problem, strays, usual, rng)):
        return None
    spots = problem.on_rows(crowded, UNIT_WEIGHTS, 0.0)
    for group in groups(spots, _LEAST_ROWS, math.inf, lambda group, radius: True):
        spans = _between(problem, rows, first := crowded[group[:1]])[:, 0]
        radius = max(_NARROWEST * usual, float(spans[rows.searchsorted(crowded[group])].max()))
        size, doubled, wider = (int((spans <= times * radius).sum()) for times in (1, 2, 5))
        if (
            radius <= _WIDEST * usual
            and 4 * doubled <= 5 * size
            and (2 * wider <= 3 * size or size >= _CONVINCING)
            and _to_nearest(problem, first, kept)[0] > _APART * radius
            and not _is_chance(problem, strays, first, radius, size)
        ):
            return int(rows[spans <= radius][0]), round(count * size / len(rows))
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
