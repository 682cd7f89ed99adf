"""Swap search for centres chosen among candidates, with annealing.

One scan of a candidate's rows prices its exchange with each of the k centres, as in FasterPAM
(Schubert and Rousseeuw, 2021). With outliers, costs are capped at the trimming threshold. That
never overstates a swap's cost, so it serves as a screen, and what passes is trimmed exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I64, U32, Reads, Writes, signed
from fastclust_kernels.discrete.neighbour_lists import NeighbourLists, span
from fastclust_kernels.runtime.by_address import job
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, routine
from fastclust_kernels.trim.total import SCRATCH, trimmed_sum

LEAST_COST, LAST_COST, ENDED, OUTCOME = range(4)
"""The columns of a chain's outcome, and their number."""
_REMEMBERED = 6  # centres that each row keeps track of: more survive more swaps, but slow each one
_LONGEST_REST = 12  # sweeps that a hopeless candidate sits out: longer is faster, but goes stale
# A candidate's rows mostly share their owner, and adding to one place waits for the last addition.
# So a long list is added up in several banks, in turn.
_BANKS = 4


class SwapState(NamedTuple):
    """Working state. Centres sit in slots, and slot k stands for no centre that lists the row."""

    weights: F64
    penalties: F64  # what a row pays in slot k
    near_costs: F64  # (n, _REMEMBERED), ascending
    near_slots: U32
    first: F64  # the two least costs, capped at the threshold, and the least's slot
    second: F64
    owner: U32
    loss: F64  # for each slot, what closing it would add to the cost
    relief: F64  # the part of that which the candidate at hand would save
    banks: F64  # (_BANKS, k + 1), zero between candidates
    scratch: F64


@allocating_routine
def _blank_state(weights: F64, penalties: F64, k: int) -> SwapState:
    """The state in which all slots are empty."""
    n = len(weights)
    costs, slots = np.empty((n, _REMEMBERED)), np.empty((n, _REMEMBERED), np.uint32)
    for i in range(n):
        for place in range(_REMEMBERED):
            costs[i, place], slots[i, place] = penalties[i], k
    return SwapState(
        weights, penalties, costs, slots, np.empty(n), np.empty(n), np.empty(n, np.uint32),
        np.zeros(k + 1), np.zeros(k + 1), np.zeros((_BANKS, k + 1)), np.empty((SCRATCH, n)),
    )  # fmt: skip


@inline_routine
def _record(state: SwapState, i: int, cap: float) -> None:
    state.first[i] = min(state.near_costs[i, 0], cap)
    state.second[i] = min(state.near_costs[i, 1], cap)
    state.owner[i] = state.near_slots[i, 0]
    state.loss[state.owner[i]] += state.weights[i] * (state.second[i] - state.first[i])


@inline_routine
def _record_again(state: SwapState, i: int, cap: float) -> None:
    state.loss[state.owner[i]] -= state.weights[i] * (state.second[i] - state.first[i])
    _record(state, i, cap)


@routine
def _open(lists: NeighbourLists, state: SwapState, slot: int, j: int, cap: float) -> None:
    """Put candidate ``j`` in a slot, and enter it among its rows' nearest centres."""
    costs, slots = state.near_costs, state.near_slots
    start, stop = span(lists, j)
    for e in range(start, stop):
        i, cost, place = lists.rows[e], lists.costs[e], _REMEMBERED - 1
        if cost < costs[i, place]:
            while place > 0 and cost < costs[i, place - 1]:
                costs[i, place], slots[i, place] = costs[i, place - 1], slots[i, place - 1]
                place -= 1
            costs[i, place], slots[i, place] = cost, slot
            if place < 2:
                _record_again(state, i, cap)


@routine
def _close(lists: NeighbourLists, state: SwapState, slot: int, j: int, cap: float) -> None:
    costs, slots, last = state.near_costs, state.near_slots, _REMEMBERED - 1
    start, stop = span(lists, j)
    for e in range(start, stop):
        i = lists.rows[e]
        for place in range(_REMEMBERED):
            if slots[i, place] == slot:
                for later in range(place, last):
                    costs[i, later], slots[i, later] = costs[i, later + 1], slots[i, later + 1]
                costs[i, last], slots[i, last] = state.penalties[i], len(state.loss) - 1
                if place < 2:
                    _record_again(state, i, cap)
                break


@routine
def _total(state: SwapState, m: float, guess: float) -> tuple[float, float]:
    costs = state.scratch[-1]
    for i in range(len(costs)):
        costs[i] = state.near_costs[i, 0]
    return trimmed_sum(costs, state.weights, m, guess, state.scratch)


@routine
def _sum_losses(state: SwapState, cap: float) -> None:
    """Add up the losses afresh: for a new threshold, and so that rounding cannot build up."""
    for slot in range(len(state.loss)):
        state.loss[slot] = 0.0
    for i in range(len(state.first)):
        _record(state, i, cap)
    state.loss[len(state.loss) - 1] = np.inf


@routine
def _cheapest(state: SwapState) -> tuple[int, float]:
    """The slot that costs least to close, given the relief."""
    best, least = 0, np.inf
    for slot in range(len(state.loss) - 1):
        price = state.loss[slot] - state.relief[slot]
        if price < least:
            best, least = slot, price
    return best, least


@inline_routine
def _gain(lists: NeighbourLists, state: SwapState, j: int) -> float:
    """What adding candidate ``j`` would save. Fills in the relief."""
    gain, slots = 0.0, len(state.relief)
    start, stop = span(lists, j)
    banked = stop - start > 4 * _BANKS * slots
    for e in range(start, stop):
        i, cost = lists.rows[e], lists.costs[e]
        first, second, mass = state.first[i], state.second[i], state.weights[i]
        gain += mass * (first - min(cost, first))
        relief = mass * (second - min(max(cost, first), second))
        if banked:
            state.banks[e % np.uint64(_BANKS), state.owner[i]] += relief
        else:
            state.relief[state.owner[i]] += relief
    for bank in range(_BANKS if banked else 0):
        for slot in range(slots):
            state.relief[slot] += state.banks[bank, slot]
            state.banks[bank, slot] = 0.0
    return gain


@inline_routine
def _best_swap(lists: NeighbourLists, state: SwapState, j: int, idle: int) -> tuple[int, float]:
    """The best slot for candidate ``j`` and the change in cost. ``idle`` has the least loss."""
    gain = _gain(lists, state, j)
    start, stop = span(lists, j)
    if stop - start > len(state.loss):
        best, least = _cheapest(state)
        for slot in range(len(state.loss)):
            state.relief[slot] = 0.0
    else:
        best, least = idle, state.loss[idle]
        for e in range(start, stop):
            owner = state.owner[lists.rows[e]]
            price = state.loss[owner] - state.relief[owner]
            state.relief[owner] = 0.0
            if price < least:
                best, least = signed(owner), price
    return best, least - gain


@routine
def _trimmed_swap(
    lists: NeighbourLists,
    state: SwapState,
    m: float,
    chosen: I64,
    j: int,
    cap: float,
    cost: float,
    limit: float,
) -> tuple[int, float, float, int]:
    """Try slots, best screened first, until the exact change in cost is below ``limit``.

    Return the slot or -1, the cost and threshold that result, and the number of tries.
    """
    gain, taken, tries = _gain(lists, state, j), -1, 0
    while taken < 0:
        slot, price = _cheapest(state)
        if not price - gain < limit:
            break
        tries += 1
        _close(lists, state, slot, chosen[slot], cap)
        _open(lists, state, slot, j, cap)
        trial, threshold = _total(state, m, cap)
        if trial - cost < limit:
            taken, cost, cap = slot, trial, threshold
            _sum_losses(state, cap)
        else:
            _close(lists, state, slot, j, cap)
            _open(lists, state, slot, chosen[slot], cap)
            state.relief[slot] = -np.inf
    for slot in range(len(state.loss)):
        state.relief[slot] = 0.0
    return taken, cost, cap, tries


@inline_routine
def _exponential(seed: int, draw: int) -> float:
    """An exponential variate of mean 1, from a hash of the two numbers."""
    z = (np.uint64(seed) + np.uint64(draw)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return -math.log((np.int64(z >> np.uint64(11)) + 1) * 2.0**-53)


@job
def swap_search(
    chain: int,
    starts: Reads[I64, "t + 1"],
    rows: Reads[U32, "entries"],
    costs: Reads[F64, "entries"],
    weights: Reads[F64, "n"],
    penalties: Reads[F64, "n"],
    m: float,
    orders: Reads[I64, "chains, t"],
    hot: float,
    cold: float,
    work: int,
    seeds: Reads[I64, "chains"],
    choices: Writes[I64, "chains, k"],
    bests: Writes[I64, "chains, k"],
    prices: Writes[F64, "chains, t"],
    outcomes: Writes[F64, "chains, OUTCOME"],
) -> None:
    """Offer each candidate its best swap, in a chain's order, until ``work`` entries are read.

    The first three arrays are the ``NeighbourLists``. The temperature falls from ``hot`` to
    ``cold``. At zero this is a plain descent, which has *ended* once it is at a local optimum.
    ``choices`` moves with the search, ``bests`` gets the best choice seen, and ``prices`` what each
    candidate's swap would have added to the cost when last offered.
    """
    order, chosen, best, changes = orders[chain], choices[chain], bests[chain], prices[chain]
    n, k, t, seed = len(weights), len(chosen), len(order), seeds[chain]
    lists, state = NeighbourLists(starts, rows, costs), _blank_state(weights, penalties, k)
    rest = np.zeros(t, np.int64)  # visits to sit out; negative for a centre
    _sum_losses(state, np.inf)
    for slot in range(k):
        _open(lists, state, slot, chosen[slot], np.inf)
        rest[chosen[slot]], best[slot], changes[chosen[slot]] = -1, chosen[slot], np.inf
    cost, cap = _total(state, m, np.inf)
    least, done, quiet, ended = cost, 0, 0, False
    while done < work and not ended:
        cost, cap = _total(state, m, cap)
        _sum_losses(state, cap)
        idle = _cheapest(state)[0]
        heat = hot * (cold / hot) ** (done / work) if hot > 0.0 else 0.0
        done += 2 * n + t
        for visit in range(t):
            j = order[visit]
            quiet += 1
            if (hot == 0.0 and quiet > t) or cost <= 0.0:
                ended = True
                break
            if rest[j] != 0:
                rest[j] -= rest[j] > 0
                continue
            slot, change = _best_swap(lists, state, j, idle)
            size = lists.starts[j + 1] - lists.starts[j]
            done += size + 16
            changes[j] = change
            limit = -1e-11 * cost
            if hot > 0.0 and change > 8.0 * heat:
                rest[j] = int(min(change / (4.0 * heat), _LONGEST_REST))
            elif hot > 0.0:
                limit = heat * _exponential(seed, done)
            if change < limit:
                if m > 0.0:
                    slot, cost, cap, tries = _trimmed_swap(
                        lists, state, m, chosen, j, cap, cost, limit
                    )
                    done += tries * (4 * n + 10 * size)
                else:
                    _close(lists, state, slot, chosen[slot], cap)
                    _open(lists, state, slot, j, cap)
                    cost += change
                    done += 10 * size + k // 2
                if slot >= 0:
                    rest[chosen[slot]], rest[j], changes[j] = int(hot > 0.0), -1, np.inf
                    chosen[slot], idle, quiet = j, _cheapest(state)[0], 0
                    if cost < least:
                        least = cost
                        for other in range(k):
                            best[other] = chosen[other]
            if done >= work:
                break
    outcome = outcomes[chain]
    outcome[LEAST_COST], outcome[LAST_COST], outcome[ENDED] = least, cost, ended
