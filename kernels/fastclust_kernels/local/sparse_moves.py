"""Hartigan's moves for wide sparse rows, in time proportional to their entries.

A move changes every column of two means, but only the row's own columns of their sums. So a cluster
is held as its size, its sum and that sum's squared norm. The sums stand side by side in a *panel*,
with a line for each column, so that an entry of a row meets all clusters in adjacent memory.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import inline_routine, kernel, routine, serial_kernel
from fastclust_kernels.simd.rows import stripe
from fastclust_kernels.simd.vector import (
    LANES,
    TILE,
    load,
    load1,
    multiply_add,
    prefetch,
    splat,
    splat1,
    store,
    widen,
)

PANEL_STEP = 16
"""A panel's width is a multiple of this, which is a cache line and whole registers."""
_NUMBER = 2**24 - 1  # the low bits of a price give way to its cluster's number
_ROUNDING = 1e-6  # of a row's squared norm: a smaller gain may be an error of float32


class _Rows(NamedTuple):
    starts: I64
    columns: I32
    values: F32
    weights: F64


class _Clusters(NamedTuple):
    panel: F32
    sizes: F64
    norms: F64
    on_sphere: bool


@inline_routine
def _term(size: float, norm: float, on_sphere: bool) -> float:
    """The part of a price that is the same for all rows."""
    if on_sphere:
        return math.sqrt(max(norm, 0.0))
    return norm / size if size > 0.0 else 0.0


@inline_routine
def _flat_price(own: float, mass: float, dot: float, size: float, term: float) -> float:
    return (size * own - 2.0 * dot + term) / (size + mass)


@inline_routine
def _sphere_price(own: float, mass: float, dot: float, length: float) -> float:
    rise = 2.0 * dot + mass * own
    return 2.0 - 2.0 * rise / (length + math.sqrt(abs(length * length + mass * rise)))


@inline_routine
def _price(own: float, mass: float, dot: float, j: int, clusters: _Clusters) -> float:
    """What a row adds to a cluster's cost, for each unit of its mass.

    A negative mass gives what it adds to the cluster that it is already in.
    """
    term = _term(clusters.sizes[j], clusters.norms[j], clusters.on_sphere)
    if clusters.on_sphere:
        return _sphere_price(own, mass, dot, term)
    return _flat_price(own, mass, dot, clusters.sizes[j], term)


@inline_routine
def _products(X: _Rows, i: int, panel: F32, dots: F32) -> None:
    width, lane = panel.shape[1], 0
    first, last = np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])
    while lane + TILE <= width:
        strip = splat(0.0)
        for entry in range(first, last):
            line = load(panel, signed(X.columns[entry]) * width + lane)
            strip = multiply_add(line, splat(X.values[entry]), strip)
        store(dots, lane, strip)
        lane += TILE
    while lane < width:
        register = splat1(0.0)
        for entry in range(first, last):
            line1 = load1(panel, signed(X.columns[entry]) * width + lane)
            register = multiply_add(line1, splat1(X.values[entry]), register)
        store(dots, lane, register)
        lane += LANES


@inline_routine
def _is_alone(size: float, mass: float) -> bool:
    return size <= mass * (1.0 + 1e-6)


@routine
def _propose(
    X: _Rows,
    squares: F64,
    clusters: _Clusters,
    terms: F64,
    labels: I32,
    start: int,
    stop: int,
    dots: F32,
    offers: F64,
    keys: I64,
    targets: I32,
    prices: F64,
) -> None:
    """Find each row's cheapest cluster. ``keys`` are the bits of ``offers``, which sort alike."""
    panel, sizes, _, on_sphere = clusters
    k, width = len(sizes), panel.shape[1]
    for i in range(start, stop):
        later = min(i + 1, stop - 1)
        for entry in range(np.uint64(X.starts[later]), np.uint64(X.starts[later + 1])):
            for lane in range(0, min(width, 4 * PANEL_STEP), PANEL_STEP):
                prefetch(panel, signed(X.columns[entry]) * width + lane)
        home, mass, own = signed(labels[i]), X.weights[i], squares[i]
        if home >= 0 and _is_alone(sizes[home], mass):
            targets[i], prices[i] = home, 0.0
            continue
        _products(X, i, panel, dots)
        if on_sphere:
            for j in range(k):
                offers[j] = _sphere_price(own, mass, dots[j], terms[j])
        else:
            for j in range(k):
                offers[j] = _flat_price(own, mass, dots[j], sizes[j], terms[j])
        if home >= 0:
            offers[home] = _price(own, -mass, dots[home], home, clusters)
        least = np.iinfo(np.int64).max
        for j in range(k):
            least = min(least, (keys[j] & ~_NUMBER) | j)
        targets[i], prices[i] = least & _NUMBER, max(0.0, offers[least & _NUMBER])


@inline_routine
def _dot(X: _Rows, i: int, panel: F32, j: int) -> float:
    total = 0.0
    for entry in range(np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])):
        total += X.values[entry] * widen(panel, signed(X.columns[entry]) * panel.shape[1] + j)
    return total


@inline_routine
def _add(X: _Rows, i: int, mass: float, j: int, clusters: _Clusters) -> None:
    change = 0.0
    for entry in range(np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])):
        at = np.uint64(X.columns[entry]), np.uint64(j)
        before = np.float64(clusters.panel[at])
        clusters.panel[at] = before + mass * X.values[entry]
        after = np.float64(clusters.panel[at])
        change += (after - before) * (after + before)
    clusters.sizes[j] += mass
    clusters.norms[j] += change


@routine
def _move(
    X: _Rows, i: int, own: float, new: int, cap: float, labels: I32, clusters: _Clusters
) -> float:
    """Move a row if that still gains, and return the gain. In cluster -1 it pays ``cap``."""
    old, mass, saved, paid = signed(labels[i]), X.weights[i], cap, cap
    if old >= 0:
        if _is_alone(clusters.sizes[old], mass):
            return 0.0
        saved = _price(own, -mass, _dot(X, i, clusters.panel, old), old, clusters)
        if new >= 0:
            paid = _price(own, mass, _dot(X, i, clusters.panel, new), new, clusters)
        if not saved - paid > _ROUNDING * own:
            return 0.0
        _add(X, i, -mass, old, clusters)
    if new >= 0:
        _add(X, i, mass, new, clusters)
    labels[i] = new
    return mass * (saved - paid) if old >= 0 else 0.0


@kernel
def sweep(
    starts: Reads[I64, "n + 1"],
    columns: Reads[I32, "entries"],
    values: Reads[F32, "entries"],
    weights: Reads[F64, "n"],
    squares: Reads[F64, "n"],
    on_sphere: bool,
    cap: float,
    batch: int,
    shares: int,
    labels: Writes[I32, "n"],
    prices: Writes[F64, "n"],
    panel: Writes[F32, "d, width"],
    sizes: Writes[F64, "k"],
    norms: Writes[F64, "k"],
) -> float:
    """Move each row to its cheapest cluster, or to -1 if none is as cheap as ``cap``.

    The rows of a ``batch`` choose side by side, and then move in order. No cluster is emptied,
    and a ``cap`` of 0 stands for one that is not yet known, so it drops no row.
    ``squares`` are the rows' squared norms. Returns the gain, and gives each row its least price.
    """
    n, k, gain = len(labels), len(sizes), 0.0
    dots = np.empty((shares, panel.shape[1] + PANEL_STEP), np.float32)
    offers = np.empty((shares, panel.shape[1] + PANEL_STEP))
    keys, terms, targets = offers.view(np.int64), np.empty(k), np.empty(n, np.int32)
    for first in range(0, n, batch):
        count = min(batch, n - first)
        for j in range(k):
            terms[j] = _term(sizes[j], norms[j], on_sphere)
        for share in prange(shares):
            start, stop = stripe(count, signed(share), shares)
            _propose(
                _Rows(starts, columns, values, weights), squares,
                _Clusters(panel, sizes, norms, on_sphere), terms, labels, first + start,
                first + stop, dots[share], offers[share], keys[share], targets, prices,
            )  # fmt: skip
        for i in range(first, first + count):
            new = signed(targets[i]) if prices[i] <= cap else -1
            if new != labels[i] and (cap > 0.0 or new >= 0):
                gain += weights[i] * (cap - prices[i]) if labels[i] < 0 else 0.0
                gain += _move(
                    _Rows(starts, columns, values, weights), i, squares[i], new, cap, labels,
                    _Clusters(panel, sizes, norms, on_sphere),
                )  # fmt: skip
    return gain


@serial_kernel
def add_up(
    starts: Reads[I64, "n + 1"],
    columns: Reads[I32, "entries"],
    values: Reads[F32, "entries"],
    weights: Reads[F64, "n"],
    labels: Reads[I32, "n"],
    panel: Writes[F32, "d, width"],
    sizes: Writes[F64, "k"],
    norms: Writes[F64, "k"],
) -> None:
    """Add each row to its cluster, unless that is -1."""
    X, clusters = _Rows(starts, columns, values, weights), _Clusters(panel, sizes, norms, False)
    for i in range(len(labels)):
        if labels[i] >= 0:
            _add(X, i, weights[i], signed(labels[i]), clusters)
