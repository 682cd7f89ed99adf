"""Making proposed moves one after another, exactly, and yet on many threads.

Two moves commute if they share no cluster. So the clusters are dealt into teams, and the teams
meet as in a round-robin tournament. A match makes the moves between its two teams, and the matches
of a round run side by side. The caller sets the number of teams from the data, never from the
threads, so the order of the moves, and the result, is the same on any machine.
"""

from typing import Any

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.layout import HIGHEST_COST
from fastclust_kernels.local.members import factor_of, fetch_part, square_to
from fastclust_kernels.runtime.jit import inline_routine, kernel, routine
from fastclust_kernels.simd.rows import stripe, weight
from fastclust_kernels.trim.select import close_ranks, is_counted


@inline_routine
def _match(old: int, new: int, teams: int) -> int:
    """In round ``r`` of an odd number of teams, those whose numbers add up to ``r`` meet."""
    a, b = np.uint32(old) % np.uint32(teams), np.uint32(new) % np.uint32(teams)
    day = signed(a + b) - teams * (signed(a + b) >= teams)
    apart = abs(signed(a) - signed(b))
    return day * (teams // 2 + 1) + min(apart, teams - apart)


@routine
def _schedule(listed: I32, matches: I32, starts: I64, rows: I32) -> None:
    """Sort the listed rows by their matches."""
    for match in range(len(starts)):
        starts[match] = 0
    for r in range(len(listed)):
        starts[np.uint64(matches[r])] += 1
    for match in range(1, len(starts)):
        starts[match] += starts[match - 1]
    for r in range(len(listed) - 1, -1, -1):
        at = np.uint64(matches[np.uint64(r)])
        starts[at] -= 1
        rows[np.uint64(starts[at])] = listed[np.uint64(r)]


@routine
def _shift(x: Floats, factor: Any, rate: float, mean: F64) -> None:
    for c in range(len(x)):
        mean[c] += rate * (factor * x[c] - mean[c])


@routine
def _play(
    X: Floats,
    scales: Floats,
    masses: F64,
    rows: I32,
    targets: I32,
    labels: I32,
    squares: F64,
    sizes: F64,
    means: F64,
) -> float:
    gain = 0.0
    for r in range(len(rows)):
        i, later = signed(rows[r]), signed(rows[min(r + 1, len(rows) - 1)])
        old, new, mass = signed(labels[i]), signed(targets[i]), masses[i]
        if mass > 0.0 and sizes[old] <= mass * (1.0 + 1e-6):
            continue
        fetch_part(X, later, signed(0), signed(2))
        here = square_to(X[i], factor_of(scales, i), means[old])
        fetch_part(X, later, signed(1), signed(2))
        there = square_to(X[i], factor_of(scales, i), means[new])
        leave, join = 0.0, 0.0
        if mass > 0.0:
            leave, join = mass / (sizes[old] - mass), mass / (sizes[new] + mass)
        saved, paid = here * (1.0 + leave), there * (1.0 - join)
        if paid < saved * (1.0 - 1e-9):
            # The new mean comes closer by the share `join`, which enters the square twice.
            labels[i], squares[i] = new, paid * (1.0 - join)
            if mass > 0.0:
                _shift(X[i], factor_of(scales, i), -leave, means[old])
                _shift(X[i], factor_of(scales, i), join, means[new])
                sizes[old], sizes[new] = sizes[old] - mass, sizes[new] + mass
                gain += mass * (saved - paid)
    return gain


@kernel
def make_moves(
    X: Reads[Floats, "n, d"],
    scales: Reads[Floats, "n or 1"],
    masses: Reads[F64, "n"],
    listed: Reads[I32, "count"],
    targets: Reads[I32, "n"],
    teams: int,
    labels: Writes[I32, "n"],
    squares: Writes[F64, "n"],
    sizes: Writes[F64, "k"],
    means: Writes[F64, "k, d"],
) -> float:
    """Move each listed row to its target if that lowers the cost by then, and return the gain.

    ``teams`` is odd. Sizes and means follow every move, and no cluster is emptied.
    """
    matches = teams // 2 + 1
    starts, rows = np.empty(teams * matches + 1, np.int64), np.empty(len(listed), np.int32)
    drawn = np.empty(len(listed), np.int32)
    for r in prange(len(listed)):  # a row that stays is listed after the last match
        old, new = labels[listed[r]], targets[listed[r]]
        drawn[r] = _match(old, new, teams) if old != new else teams * matches
    _schedule(listed, drawn, starts, rows)
    gains, gain = np.empty(matches), 0.0
    for day in range(teams):
        for match in prange(matches):
            at = day * matches + signed(match)
            playing = rows[starts[at] : starts[at + 1]]
            gains[match] = _play(X, scales, masses, playing, targets, labels, squares, sizes, means)
        for played in range(matches):
            gain += gains[played]
    return gain


@inline_routine
def _kept_weight(squares: F64, weights: F64, i: int, cut: tuple[float, int, float]) -> float:
    threshold, boundary, kept = cut
    inside = is_counted(squares[i], i, threshold, boundary)
    return kept if i == boundary else weight(weights, i) * inside


@routine
def _review_rows(
    squares: F64,
    weights: F64,
    cut: tuple[float, int, float],
    masses: F64,
    labels: I32,
    targets: I32,
    start: int,
    stop: int,
    listed: I32,
) -> tuple[int, float, bool]:
    count, cost, reweighed = 0, 0.0, False
    for i in range(start, stop):
        at, kept = np.uint64(i), _kept_weight(squares, weights, i, cut)
        cost += kept * min(squares[at], HIGHEST_COST)
        listed[np.uint64(start + count)] = i
        count += (kept != masses[at]) | (labels[at] != targets[at])
        reweighed |= kept != masses[at]
    return count, cost, reweighed


@kernel
def review(
    X: Reads[Floats, "n, d"],
    scales: Reads[Floats, "n or 1"],
    weights: Reads[F64, "n or 0"],
    squares: Reads[F64, "n"],
    cut: tuple[float, int, float],
    labels: Reads[I32, "n"],
    targets: Reads[I32, "n"],
    stripes: int,
    listed: Writes[I32, "n"],
    masses: Writes[F64, "n"],
    sizes: Writes[F64, "k"],
    means: Writes[F64, "k, d"],
) -> tuple[int, float]:
    """Give the rows the masses that a new cut leaves them, and update sizes and means to match.

    Lists the rows that changed or would move. Returns their number, and the trimmed cost.
    """
    n, counts, costs = len(X), np.empty(stripes, np.int64), np.empty(stripes)
    (threshold, boundary, kept), reweighed = cut, np.empty(stripes, np.bool_)
    for s in prange(stripes):
        start, stop = stripe(n, signed(s), stripes)
        counts[s], costs[s], reweighed[s] = _review_rows(
            squares, weights, (threshold, boundary, kept), masses, labels, targets, start, stop,
            listed,
        )  # fmt: skip
    cost = 0.0
    for part in range(stripes):
        for r in range(counts[part] * reweighed[part]):
            i = signed(listed[n * part // stripes + r])
            mass = _kept_weight(squares, weights, i, cut)
            if mass != masses[i]:
                j = labels[i]
                size = sizes[j] + (mass - masses[i])
                size *= size > 1e-9 * sizes[j]
                if size > 0.0:
                    _shift(X[i], factor_of(scales, i), (mass - masses[i]) / size, means[j])
                sizes[j], masses[i] = size, mass
        cost += costs[part]
    return close_ranks(listed, counts), cost
