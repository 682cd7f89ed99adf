"""The passes over square matrices in one step of ADMM for the semidefinite bound on k-means.

``state`` holds both of ADMM's matrices. With ``lift[i, j] = roots[i] roots[j] (prices[i] +
prices[j]) / 2``, the primal one is ``max(state + lift, 0)``, and the dual one is the rest of
``state``. Everything here only steers the search for a certificate, so float32 is enough.
"""

import numpy as np

from fastclust_kernels.arrays import F32, F64, I32, Reads, Writes, signed
from fastclust_kernels.runtime.jit import inline_routine, reordering_routine, serial_kernel
from fastclust_kernels.sample.random import uniform

_ZERO = np.float32(0.0)
_OVERSHOOT = np.float32(1.7)  # over-relaxation: ADMM converges for any value below 2
_TOGETHER = np.float32(0.4)  # of a row's diagonal entry: triangles are sought among entries above
_TRIES = 24  # random triangles, of which the most violated fills a free place


@inline_routine
def _primal(state: F32, roots: F32, prices: F32, i: int, j: int) -> np.float32:
    """Entry ``j`` of row ``i`` of the primal matrix, from that row of the state."""
    lift = roots[i] * np.float32(0.5) * roots[j] * (prices[i] + prices[j])
    entry: np.float32 = max(state[j] + lift, _ZERO)
    return entry


@serial_kernel
def advance(
    roots: Reads[F32, "n"],
    prices: Reads[F32, "n"],
    target: Reads[F32, "n, n"],
    state: Writes[F32, "n, n"],
) -> None:
    """Move the primal matrix towards ``target``, and a little beyond."""
    for i in range(len(roots)):
        row, goal = state[i], target[i]
        for j in range(len(row)):
            row[j] += _OVERSHOOT * (goal[j] - _primal(row, roots, prices, i, j))


@reordering_routine
def _newton_step(state: F32, roots: F32, prices: F32, i: int) -> float:
    """The change in row ``i``'s price that serves it in full, if the others change as much."""
    served, slope = _ZERO, _ZERO
    for j in range(len(state)):
        entry = _primal(state, roots, prices, i, j)
        served += entry * roots[j]
        slope += roots[j] * roots[j] if entry > _ZERO else _ZERO
    return float((roots[i] - served) / (roots[i] * max(slope, roots[i] * roots[i])))


@serial_kernel
def reflect(
    costs: Reads[F32, "n, n"],
    roots: Reads[F32, "n"],
    caps: Reads[F32, "n"],
    state: Reads[F32, "n, n"],
    prices: Writes[F32, "n"],
    out: Writes[F32, "n, n"],
) -> None:
    """Adjust the prices, up to their caps. Write the primal matrix less the dual and the costs."""
    before = prices.copy()
    for i in range(len(roots)):
        prices[i] = min(before[i] + _newton_step(state[i], roots, before, i), caps[i])
    for i in range(len(roots)):
        row, row_costs, row_out = state[i], costs[i], out[i]
        for j in range(len(row)):
            entry = _primal(row, roots, prices, i, j)
            row_out[j] = entry + entry - row[j] - row_costs[j]


@inline_routine
def _bond(state: F32, roots: F32, prices: F32, i: int, j: int) -> float:
    """For a true clustering, 1 over the weight of the cluster that holds both rows, or else 0."""
    return max(float(state[i, j] / (roots[i] * roots[j]) + (prices[i] + prices[j]) / 2), 0.0)


@inline_routine
def _charge(state: F32, costs: F32, roots: F32, i: int, j: int, amount: float) -> None:
    half = amount / (2 * roots[i] * roots[j])
    state[i, j] -= half
    state[j, i] -= half
    costs[i, j] += half
    costs[j, i] += half


@inline_routine
def _seek_triangle(
    state: F32, roots: F32, prices: F32, i: int, near: I32, seed: int, corners: I32
) -> None:
    """Draw pairs of the rows ``near`` row ``i``, and write the most violated to ``corners``."""
    worst = -np.inf
    for attempt in range(_TRIES):
        j = signed(near[int(uniform(seed, 2 * attempt) * len(near))])
        h = signed(near[int(uniform(seed, 2 * attempt + 1) * len(near))])
        excess = _bond(state, roots, prices, i, j) + _bond(state, roots, prices, i, h)
        excess -= _bond(state, roots, prices, j, h)
        if excess > worst:
            worst, corners[0], corners[1] = excess, j, h


@serial_kernel
def enforce_triangles(
    roots: Reads[F32, "n"],
    prices: Reads[F32, "n"],
    seed: int,
    corners: Writes[I32, "n, places, 2"],
    multipliers: Writes[F64, "n, places"],
    state: Writes[F32, "n, n"],
    costs: Writes[F32, "n, n"],
) -> None:
    """One sweep of Hildreth's projections onto the triangle inequalities.

    These say that ``bond(i, j) + bond(i, h) <= bond(i, i) + bond(j, h)``.
    Each row ``i`` has a few places for a pair ``j, h``. What a multiplier takes from ``state`` is
    added to ``costs``. Unless ``seed`` is 0, a place whose multiplier is 0 gets a new pair.
    """
    n, places = multipliers.shape
    near = np.empty(n + 1, np.int32)
    for i in range(n):
        count, least = 0, _TOGETHER * _bond(state, roots, prices, i, i) * roots[i]
        for j in range(n if seed else 0):
            near[count] = j
            count += _primal(state[i], roots, prices, i, j) > least * roots[j]
        for place in range(places):
            pair = corners[i, place]
            if multipliers[i, place] == 0.0:
                if count < 3:
                    continue
                stream = (seed * n + i) * places + place
                _seek_triangle(state, roots, prices, i, near[:count], stream, pair)
            j, h = signed(pair[0]), signed(pair[1])
            excess = _bond(state, roots, prices, i, j) + _bond(state, roots, prices, i, h)
            excess -= _bond(state, roots, prices, i, i) + _bond(state, roots, prices, j, h)
            a, b, c = 1.0 / roots[i] ** 2, 1.0 / roots[j] ** 2, 1.0 / roots[h] ** 2
            step = max(excess / (a * a + (a * b + a * c + b * c) / 2), -multipliers[i, place])
            multipliers[i, place] += step
            _charge(state, costs, roots, i, j, step)
            _charge(state, costs, roots, i, h, step)
            _charge(state, costs, roots, j, h, -step)
            _charge(state, costs, roots, i, i, -step)
