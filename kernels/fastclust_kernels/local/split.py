"""Splitting clusters in two, across the direction in which each is longest."""

import math
from typing import Any

import numpy as np

from fastclust_kernels.arrays import F32, F64, I32, I64, Bools, Floats, Reads, Writes, signed
from fastclust_kernels.layout import HIGHEST_COST
from fastclust_kernels.local.members import factor_of, fetch_part
from fastclust_kernels.local.propose import frame_scale
from fastclust_kernels.runtime.by_address import job
from fastclust_kernels.runtime.jit import reordering_routine, routine
from fastclust_kernels.simd.products import difference
from fastclust_kernels.simd.rows import squared_distance

_WITNESSES = 64  # rows that decide the direction; they should stay in cache
_POWER_STEPS = 3
_BINS = 32


@reordering_routine
def _dot(a: F32, b: F32) -> float:
    total = np.float32(0.0)
    for c in range(len(a)):
        total += a[c] * b[c]
    return float(total)


@reordering_routine
def _add_multiple(vector: F32, factor: float, total: F32) -> None:
    for c in range(len(vector)):
        total[c] += np.float32(factor) * vector[c]


@reordering_routine
def _projection(x: Floats, factor: Any, origin: Floats, direction: Floats) -> float:
    total = x[0] - x[0]
    for c in range(len(x)):
        total += (factor * x[c] - origin[c]) * direction[c]
    return float(total)


@reordering_routine
def _add_difference(x: Floats, factor: Any, origin: Floats, mass: float, total: F64) -> None:
    for c in range(len(x)):
        total[c] += mass * (factor * x[c] - origin[c])


@routine
def _choose_witnesses(
    X: Floats,
    scales: Floats,
    masses: F64,
    squares: F64,
    rows: I32,
    mean: Floats,
    offset: float,
    scale: Floats,
    witnesses: F32,
    pulls: F64,
) -> int:
    """Draw rows at even steps of their running cost, so that a small far group is among them.

    Each is written relative to the mean, with the factor that makes their covariance unbiased.
    """
    cost = 0.0
    for i in rows:
        cost += masses[i] * min(squares[i], HIGHEST_COST) if masses[i] > 0.0 else 0.0
    count, passed, step = 0, 0.0, cost / _WITNESSES
    if not 0.0 < step < np.inf:
        return 0
    for row in rows:
        i = signed(row)
        share = masses[i] * min(squares[i], HIGHEST_COST) / step if masses[i] > 0.0 else 0.0
        if math.floor(passed + offset + share) > math.floor(passed + offset) and count < _WITNESSES:
            scale[0] = frame_scale(squares[i], X.itemsize)
            square = difference(X[i], factor_of(scales, i), mean, scale[0], witnesses[count])
            pulls[count] = max(share, 1.0) / square
            count += 1e-30 < square < 1e30
        passed += share
    return count


@routine
def _principal_direction(witnesses: F32, pulls: F64, seed: float, vectors: F32) -> None:
    """A few steps of the power method from a random mixture. The result is ``vectors[0]``."""
    for step in range(_POWER_STEPS + 1):
        for c in range(vectors.shape[1]):
            vectors[1, c] = 0.0
        for w in range(len(witnesses)):
            seed = (seed * 997.0 + 0.618) % 1.0
            along = _dot(witnesses[w], vectors[0]) if step else (seed - 0.5) / math.sqrt(pulls[w])
            _add_multiple(witnesses[w], pulls[w] * along, vectors[1])
        shrink = np.float32(1.0 / math.sqrt(_dot(vectors[1], vectors[1]) + 1e-30))
        for c in range(vectors.shape[1]):
            vectors[0, c] = vectors[1, c] * shrink


@routine
def _best_cut(rows: I32, masses: F64, along: F64, bins: F64) -> float:
    """The place on a line that gives the two sides the greatest variance between them."""
    low, high = np.inf, -np.inf
    for r in range(len(rows)):
        if masses[rows[r]] > 0.0:
            low, high = min(low, along[r]), max(high, along[r])
    if not 0.0 < high - low < np.inf:
        return np.inf
    for b in range(_BINS):
        bins[0, b] = bins[1, b] = 0.0
    size, total = 0.0, 0.0
    for r in range(len(rows)):
        mass, place = masses[rows[r]], (along[r] - low) / (high - low)
        if mass > 0.0 and place >= 0.0:
            b = min(signed(place * _BINS), _BINS - 1)
            bins[0, b], bins[1, b] = bins[0, b] + mass, bins[1, b] + mass * place
            size, total = size + mass, total + mass * place
    best, cut, left, left_total = 0.0, np.inf, 0.0, 0.0
    for b in range(_BINS - 1):
        left, left_total = left + bins[0, b], left_total + bins[1, b]
        if 0.0 < left < size * (1.0 - 1e-12):
            near, far = left_total / left, (total - left_total) / (size - left)
            between = left * ((size - left) / size) * (far - near) ** 2
            if between > best:
                best, cut = between, low + (high - low) * 0.5 * (near + far)
    return cut


@job
def split(
    piece: int,
    pieces: int,
    clusters: Reads[I64, "k"],
    X: Reads[Floats, "n, d"],
    scales: Reads[Floats, "n or 1"],
    masses: Reads[F64, "n"],
    squares: Reads[F64, "n"],
    order: Reads[I32, "n"],
    starts: Reads[I64, "k + 1"],
    means: Writes[F64, "k, d"],
    uniforms: Reads[F64, "k"],
    sides: Writes[Bools, "n"],
    sizes: Writes[F64, "k, 2"],
    halves: Writes[F64, "k, 2, d"],
    gains: Writes[F64, "k"],
) -> None:
    """Give each row its side of its cluster, and each side its size and its exact mean.

    A piece is every ``pieces``-th of ``clusters``. With the largest first, none is left to the end.
    ``squares`` are roughly the rows' squared distances to their means. A cluster that cannot be
    split has all its rows on the first side. ``means`` are made exact too, since they lose digits
    when a far row leaves.
    """
    d, most = X.shape[1], 0
    for j in clusters[piece::pieces]:
        most = max(most, starts[j + 1] - starts[j])
    witnesses, pulls = np.empty((_WITNESSES, d), np.float32), np.empty(_WITNESSES)
    vectors = np.empty((2, d), np.float32)
    mean, direction = np.empty(d, X.dtype), np.empty(d, X.dtype)
    along, bins, scale = np.empty(most), np.empty((2, _BINS)), np.empty(1, X.dtype)
    anchors, zero, one = np.empty((2, d), X.dtype), signed(0), signed(1)
    for j in clusters[piece::pieces]:
        rows, seed = order[starts[j] : starts[j + 1]], uniforms[j]
        for c in range(d):
            mean[c] = means[j, c]
        count = _choose_witnesses(
            X, scales, masses, squares, rows, mean, seed, scale, witnesses, pulls
        )
        _principal_direction(witnesses[:count], pulls, seed, vectors)
        for c in range(d):
            direction[c] = vectors[0, c]
            halves[j, 0, c] = halves[j, 1, c] = 0.0
        for r in range(len(rows)):
            fetch_part(X, signed(rows[min(r + 2, len(rows) - 1)]), zero, one)
            along[r] = _projection(X[rows[r]], factor_of(scales, signed(rows[r])), mean, direction)
        cut = _best_cut(rows, masses, along, bins)
        # Each side is summed about one of its own rows, since the old mean may be far from both.
        sizes[j, 0] = sizes[j, 1] = 0.0
        for r in range(len(rows) - 1, -1, -1):  # the rows read last are still in cache
            i, side = signed(rows[r]), signed(along[r] > cut)
            sides[i], factor = side, factor_of(scales, i)
            if masses[i] > 0.0:
                for c in range(0 if sizes[j, side] else d):
                    anchors[side, c] = factor * X[i, c]
                _add_difference(X[i], factor, anchors[side], masses[i], halves[j, side])
                sizes[j, side] += masses[i]
        for side in range(2):
            rate = 1.0 / sizes[j, side] if sizes[j, side] else 0.0
            for c in range(d):
                origin = anchors[side, c] if rate else means[j, c]
                halves[j, side, c] = origin + rate * halves[j, side, c]
        share = sizes[j, 1] / (sizes[j, 0] + sizes[j, 1]) if sizes[j, 1] else 0.0
        for c in range(d):
            means[j, c] = (1.0 - share) * halves[j, 0, c] + share * halves[j, 1, c]
        joint = sizes[j, 0] * share
        gains[j] = joint * squared_distance(halves[j], zero, halves[j], one) if joint else 0.0
