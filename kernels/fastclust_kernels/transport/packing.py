"""Local search for whole items in bins of limited size, by moves and swaps.

Limits and cannot-links may be broken at a penalty, which the caller raises until none is.
Costs include the bins' prices, so an item's *regret* is about 0 where the transportation problem
would put it, and positive elsewhere. That rules out most moves without a look at any partner.
"""

from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import inline_routine, serial_kernel
from fastclust_kernels.transport.network import Bins


class Items(NamedTuple):
    """The rows that may move, and the bins that each may go to, its present one among them."""

    rows: Reads[I32, "count"]
    weights: Reads[F64, "count"]
    choices: Reads[I32, "count, width"]
    regrets: Reads[F64, "count, width"]
    """The item's weight times what each choice costs beyond its cheapest, prices included."""


class Conflicts(NamedTuple):
    """Item ``i`` cannot link with the rows ``others[starts[i]:stops[i]]``."""

    starts: Reads[I64, "count"]
    stops: Reads[I64, "count"]
    others: Reads[I64, "ends"]
    edges: Reads[I64, "ends"]
    fines: Reads[F64, "edges"]
    """The penalty for breaking each cannot-link."""


@inline_routine
def _charge(bins: Bins, penalties: F64, a: int, change: float) -> float:
    """Bin ``a``'s cost at a changed load: its penalty, and the price of the room left unused."""
    load, price = bins.loads[a] + change, bins.prices[a]
    over, under = load - bins.upper[a], bins.lower[a] - load
    unused = max(0.0, -over if price > 0.0 else -under)
    return float(penalties[a] * max(0.0, max(over, under) - bins.tolerance) + abs(price) * unused)


@inline_routine
def _fines(conflicts: Conflicts, labels: I32, i: int, b: int, leaving: int) -> float:
    """The fines for item ``i`` in bin ``b``, once the row ``leaving`` has left it."""
    total = 0.0
    for at in range(conflicts.starts[i], conflicts.stops[i]):
        if labels[conflicts.others[at]] == b and conflicts.others[at] != leaving:
            total += conflicts.fines[conflicts.edges[at]]
    return total


@inline_routine
def _regret(items: Items, i: int, b: int) -> float:
    for c in range(items.choices.shape[1]):
        if items.choices[i, c] == b:
            return float(items.regrets[i, c])
    return np.inf


@serial_kernel
def sweep(
    items: Items,
    conflicts: Conflicts,
    bins: Bins,
    penalties: Reads[F64, "k"],
    starts: Reads[I64, "k + 1"],
    members: Reads[I32, "count"],
    turns: Reads[I64, "turns"],
    partners: int,
    labels: Writes[I32, "n"],
) -> int:
    """Give each item in ``turns`` its best move or swap. Return the steps that took.

    ``members`` lists the items by the bin that they were in at first. An item tries up to
    ``partners`` of a bin's members.
    """
    steps, nobody = 0, signed(-1)
    for turn in range(len(turns)):
        i = turns[turn]
        row, weight = signed(items.rows[i]), items.weights[i]
        a, fined = signed(labels[row]), _fines(conflicts, labels, i, signed(labels[row]), nobody)
        own, best, target, partner = _regret(items, i, a), 0.0, nobody, nobody
        for c in range(items.choices.shape[1]):
            b, regret = signed(items.choices[i, c]), items.regrets[i, c] - own
            before = fined + _charge(bins, penalties, a, 0.0) + _charge(bins, penalties, b, 0.0)
            before *= 1.0 - 1e-12  # so that rounding never looks like a gain
            steps += 1
            if b == a or regret - before >= best:
                continue
            after = _charge(bins, penalties, a, -weight) + _charge(bins, penalties, b, weight)
            change = regret + after + _fines(conflicts, labels, i, b, nobody) - before
            if change < best:
                best, target, partner = change, b, nobody
            size = starts[b + 1] - starts[b]
            for offset in range(min(size, partners)):
                j = signed(members[starts[b] + (turn + offset) % size])
                other, net = signed(items.rows[j]), weight - items.weights[j]
                after = _charge(bins, penalties, a, -net) + _charge(bins, penalties, b, net)
                steps += 1
                # A partner with a negative regret finds this swap in its own turn.
                if labels[other] != b or regret + min(regret, 0.0) + after - before >= best:
                    continue
                after += _fines(conflicts, labels, i, b, other)
                after += _fines(conflicts, labels, j, a, row)
                after -= _fines(conflicts, labels, j, b, nobody)
                change = regret + (_regret(items, j, a) - _regret(items, j, b)) + after - before
                steps += items.choices.shape[1]
                if change < best:
                    best, target, partner = change, b, j
        if target >= 0:
            labels[row] = target
            if partner >= 0:
                labels[items.rows[partner]] = a
                weight -= items.weights[partner]
            bins.loads[a] -= weight
            bins.loads[target] += weight
    return steps
