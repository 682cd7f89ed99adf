"""Swap search for centres chosen among candidates, with annealing.

One scan of a candidate's rows prices its exchange with each of the k centres, as in FasterPAM
(Schubert and Rousseeuw, 2021). With outliers, costs are capped at the trimming threshold. That
never overstates a swap's cost, so it serves as a screen, and what passes is trimmed exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I64, U32, Reads, Writes, signed
from fastclust_kernels.discrete.neighbour_lists import Reach, span, trimmed_sum
from fastclust_kernels.runtime.jit import inline_routine, routine, serial_kernel

REMEMBERED = 6
"""Centres that each row keeps track of."""
_LONGEST_REST = 12


class Ledger(NamedTuple):
    """Working state. Centres sit in slots, and slot k stands for no centre within reach."""

    weights: Reads[F64, "n"]
    penalties: Reads[F64, "n"]  # what a row pays in slot k
    near_costs: Writes[F64, "n, REMEMBERED"]  # ascending
    near_slots: Writes[U32, "n, REMEMBERED"]
    first: Writes[F64, "n"]  # the two least costs, capped at the threshold, and the least's slot
    second: Writes[F64, "n"]
    owner: Writes[U32, "n"]
    loss: Writes[F64, "k + 1"]  # for each slot, the price of closing it
    relief: Writes[F64, "k + 1"]  # the part of that price which the candidate at hand would spare
    scratch: Writes[F64, "SCRATCH, n"]


@inline_routine
def _post(book: Ledger, i: int, cap: float) -> None:
    book.first[i] = min(book.near_costs[i, 0], cap)
    book.second[i] = min(book.near_costs[i, 1], cap)
    book.owner[i] = book.near_slots[i, 0]
    book.loss[book.owner[i]] += book.weights[i] * (book.second[i] - book.first[i])


@inline_routine
def _repost(book: Ledger, i: int, cap: float) -> None:
    book.loss[book.owner[i]] -= book.weights[i] * (book.second[i] - book.first[i])
    _post(book, i, cap)


@routine
def _open(reach: Reach, book: Ledger, slot: int, j: int, cap: float) -> None:
    costs, slots = book.near_costs, book.near_slots
    start, stop = span(reach, j)
    for e in range(start, stop):
        i, cost, place = reach.rows[e], reach.costs[e], REMEMBERED - 1
        if cost < costs[i, place]:
            while place > 0 and cost < costs[i, place - 1]:
                costs[i, place], slots[i, place] = costs[i, place - 1], slots[i, place - 1]
                place -= 1
            costs[i, place], slots[i, place] = cost, slot
            if place < 2:
                _repost(book, i, cap)


@routine
def _close(reach: Reach, book: Ledger, slot: int, j: int, cap: float) -> None:
    costs, slots, last = book.near_costs, book.near_slots, REMEMBERED - 1
    start, stop = span(reach, j)
    for e in range(start, stop):
        i = reach.rows[e]
        for place in range(REMEMBERED):
            if slots[i, place] == slot:
                for later in range(place, last):
                    costs[i, later], slots[i, later] = costs[i, later + 1], slots[i, later + 1]
                costs[i, last], slots[i, last] = book.penalties[i], len(book.loss) - 1
                if place < 2:
                    _repost(book, i, cap)
                break


@routine
def _total(book: Ledger, m: float, guess: float) -> tuple[float, float]:
    costs = book.scratch[-1]
    for i in range(len(costs)):
        costs[i] = book.near_costs[i, 0]
    return trimmed_sum(costs, book.weights, m, guess, book.scratch)


@routine
def _balance(book: Ledger, cap: float) -> None:
    """Add up the losses afresh: for a new threshold, and so that rounding cannot build up."""
    for slot in range(len(book.loss)):
        book.loss[slot] = 0.0
    for i in range(len(book.first)):
        _post(book, i, cap)
    book.loss[len(book.loss) - 1] = np.inf


@routine
def _cheapest(book: Ledger) -> tuple[int, float]:
    """The slot that costs least to close, given the relief."""
    best, least = 0, np.inf
    for slot in range(len(book.loss) - 1):
        price = book.loss[slot] - book.relief[slot]
        if price < least:
            best, least = slot, price
    return best, least


@inline_routine
def _gain(reach: Reach, book: Ledger, j: int) -> float:
    """What adding candidate ``j`` would save. Fills in the relief."""
    gain = 0.0
    start, stop = span(reach, j)
    for e in range(start, stop):
        i, cost = reach.rows[e], reach.costs[e]
        first, second, mass = book.first[i], book.second[i], book.weights[i]
        gain += mass * (first - min(cost, first))
        book.relief[book.owner[i]] += mass * (second - min(max(cost, first), second))
    return gain


@inline_routine
def _price(reach: Reach, book: Ledger, j: int, idle: int) -> tuple[int, float]:
    """The best slot for candidate ``j`` and the change in cost. ``idle`` has the least loss."""
    gain = _gain(reach, book, j)
    start, stop = span(reach, j)
    if stop - start > len(book.loss):
        best, least = _cheapest(book)
        for slot in range(len(book.loss)):
            book.relief[slot] = 0.0
    else:
        best, least = idle, book.loss[idle]
        for e in range(start, stop):
            owner = book.owner[reach.rows[e]]
            price = book.loss[owner] - book.relief[owner]
            book.relief[owner] = 0.0
            if price < least:
                best, least = signed(owner), price
    return best, least - gain


@routine
def _trimmed_swap(
    reach: Reach, book: Ledger, m: float, chosen: I64, j: int, cap: float, cost: float, limit: float
) -> tuple[int, float, float, int]:
    """Try slots, best screened first, until the exact change in cost is below ``limit``.

    Return the slot or -1, the cost and threshold that result, and the number of tries.
    """
    gain, taken, tries = _gain(reach, book, j), -1, 0
    while taken < 0:
        slot, price = _cheapest(book)
        if not price - gain < limit:
            break
        tries += 1
        _close(reach, book, slot, chosen[slot], cap)
        _open(reach, book, slot, j, cap)
        trial, threshold = _total(book, m, cap)
        if trial - cost < limit:
            taken, cost, cap = slot, trial, threshold
            _balance(book, cap)
        else:
            _close(reach, book, slot, j, cap)
            _open(reach, book, slot, chosen[slot], cap)
            book.relief[slot] = -np.inf
    for slot in range(len(book.loss)):
        book.relief[slot] = 0.0
    return taken, cost, cap, tries


@inline_routine
def _exponential(seed: int, draw: int) -> float:
    z = (np.uint64(seed) + np.uint64(draw)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return -math.log((np.int64(z >> np.uint64(11)) + 1) * 2.0**-53)


@serial_kernel
def anneal(
    reach: Reach,
    book: Ledger,
    m: float,
    order: Reads[I64, "t"],
    hot: float,
    cold: float,
    work: int,
    seed: int,
    chosen: Writes[I64, "k"],
    best: Writes[I64, "k"],
    changes: Writes[F64, "t"],
) -> tuple[float, bool]:
    """Offer each candidate its best swap, in ``order``, until ``work`` entries have been read.

    The temperature falls from ``hot`` to ``cold``. At zero this is a plain descent, which ends
    at a local optimum. ``chosen`` moves with the search, ``best`` gets the best choice seen, and
    ``changes`` each candidate's last price. Return the best cost and whether the descent ended.
    """
    n, k, t = len(book.first), len(chosen), len(order)
    rest = np.zeros(t, np.int64)  # visits to sit out; negative for a centre
    for i in range(n):
        for place in range(REMEMBERED):
            book.near_costs[i, place], book.near_slots[i, place] = book.penalties[i], k
    _balance(book, np.inf)
    for slot in range(k):
        _open(reach, book, slot, chosen[slot], np.inf)
        rest[chosen[slot]], best[slot], changes[chosen[slot]] = -1, chosen[slot], np.inf
    cost, cap = _total(book, m, np.inf)
    least, done, quiet = cost, 0, 0
    while done < work:
        cost, cap = _total(book, m, cap)
        _balance(book, cap)
        idle = _cheapest(book)[0]
        heat = hot * (cold / hot) ** (done / work) if hot > 0.0 else 0.0
        done += 2 * n + t
        for visit in range(t):
            j = order[visit]
            quiet += 1
            if (hot == 0.0 and quiet > t) or cost <= 0.0:
                return least, True
            if rest[j] != 0:
                rest[j] -= rest[j] > 0
                continue
            slot, change = _price(reach, book, j, idle)
            size = reach.starts[j + 1] - reach.starts[j]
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
                        reach, book, m, chosen, j, cap, cost, limit
                    )
                    done += tries * (4 * n + 10 * size)
                else:
                    _close(reach, book, slot, chosen[slot], cap)
                    _open(reach, book, slot, j, cap)
                    cost += change
                    done += 10 * size + k // 2
                if slot >= 0:
                    rest[chosen[slot]], rest[j], changes[j] = int(hot > 0.0), -1, np.inf
                    chosen[slot], idle, quiet = j, _cheapest(book)[0], 0
                    if cost < least:
                        least = cost
                        for other in range(k):
                            best[other] = chosen[other]
            if done >= work:
                break
    return least, False
