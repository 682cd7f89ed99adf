"""The cheapest assignment to fixed centres under limits on size, if rows may be split.

This is a transportation problem, solved exactly from the prices and labels of a similar one. With
whole weights and limits it moves only whole units, so rows of weight 1 are never split.
``fastclust_kernels.transport.network`` explains bins, prices and pieces.
"""

from typing import NamedTuple

import numpy as np

from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.grouping import by_label
from fastclust.support import work
from fastclust_kernels.arrays import F64, I32, I64, Floats, frozen
from fastclust_kernels.layout import FARTHEST
from fastclust_kernels.runtime.threads import shares
from fastclust_kernels.transport import paths, scan
from fastclust_kernels.transport.network import Bins, Members, Moves, Pieces

TOLERANCE = 1e-12
"""Of the total weight: loads that differ by less are equal but for rounding."""
# Packing multiplies the costs in a table by weights and by growing penalties, which need room.
_FARTHEST_IN_TABLE = FARTHEST / 1e60
# The lists of cheapest moves hold this many pieces in all, or n if that is more. Longer lists take
# more memory, but need refilling less often.
_LISTED = 2**18


class Shipment(NamedTuple):
    """Row ``rows[p]`` has the weight ``weights[p]``, which may be 0, in the bin ``bins[p]``.

    The first pieces are the rows themselves, in order.
    """

    rows: I32
    bins: I32
    weights: F64
    costs: F64
    """Each piece's squared distance from its centre, or 0 among the outliers."""
    labels: I32
    """The bin that holds most of each row."""
    margins: F64
    """About how much dearer each row's second bin is, prices included. 0 if it was moved."""
    prices: F64


def transport_bytes(n: int, k: int) -> float:
    """About the most memory that a descent needs, for its rows and for its pairs of bins."""
    return 240.0 * n + 60.0 * (k + 1) ** 2


def priced_table(X: Floats, centers: F64, prices: F64) -> F64:
    """(rows, k): each squared distance plus its cluster's price."""
    table: F64 = np.square(np.minimum(EUCLIDEAN.distances(frozen(X), centers), _FARTHEST_IN_TABLE))
    return table + prices[: len(centers)]


def weight_by(labels: I32 | I64, weights: F64, count: int) -> F64:
    """The total weight with each of ``count`` labels."""
    return np.bincount(labels, weights, count).astype(np.float64, copy=False)


def by_margin(labels: I32, margins: F64, count: int) -> tuple[I64, I32, F64]:
    """``by_label``, with each label's rows in rough order of margin, and those rounded down."""
    starts, order = np.empty(count + 1, np.int64), np.empty(len(labels), np.int32)
    floors = np.empty(len(labels))
    scan.rank(labels, margins.view(np.int64), starts, order, floors.view(np.int64))
    return starts, order, floors


def heaviest(rows: I32 | I64, bins: I32, weights: F64, labels: I32) -> None:
    """Label each row that has pieces with the bin of its heaviest."""
    order = np.argsort(-weights, kind="stable")
    listed, firsts = np.unique(rows[order], return_index=True)
    labels[listed.astype(np.intp)] = bins[order[firsts]]


def _scan(X: Floats, centers: F64, prices: F64, labels: I32, costs: F64) -> tuple[F64, F64]:
    """Move each label to the cheapest bin and fill in its cost. Return margins and least moves."""
    n, count = len(X), len(prices)
    margins, least = np.empty(n), np.full((count, count), np.inf)
    rows, before = np.arange(n, dtype=np.int32), labels.copy()  # all, then those that just moved
    while len(before):
        starts, order = by_label(before, count)
        members = order if len(rows) == n else rows[order]
        for bins in work.calls(count, work.scan_work(np.diff(starts).max(), *centers.shape)):
            scan.scan(
                X, centers, prices, starts, members, bins.start, min(bins.stop, count), shares(),
                labels, costs, margins, least,
            )  # fmt: skip
        rows = rows[(labels if len(rows) == n else labels[rows]) != before]
        before = labels[rows]
    return margins, least


def _with_more_room(pieces: Pieces, room: int) -> Pieces:
    grown = [np.pad(array, (0, room)) for array in pieces[:-2]]
    return Pieces._make([*grown, pieces.last_arrival, pieces.used])


def transport(
    X: Floats, weights: F64, centers: F64, lower: F64, upper: F64, prices: F64, labels: I32
) -> Shipment:
    """Send the rows to the bins at the least cost, with each load from ``lower`` to ``upper``.

    ``prices`` and ``labels`` are guesses: the better they are, the sooner it ends.
    """
    n, count = len(X), len(prices)
    room = n + n // 8 + 4 * count
    pieces = Pieces(
        np.arange(room, dtype=np.int32), np.empty(room, np.int32), np.empty(room), np.empty(room),
        np.full(room, -1, np.int32), np.empty(room, np.int32), np.full(count, -1, np.int32),
        np.array([n]),
    )  # fmt: skip
    pieces.bins[:n], pieces.weights[:n] = labels, weights
    prices = np.where(upper < np.inf, prices, np.minimum(prices, 0.0))
    margins, least = _scan(X, centers, prices, pieces.bins[:n], pieces.costs[:n])
    members = Members(*by_margin(pieces.bins[:n], margins, count), prices.copy())
    loads = weight_by(pieces.bins[:n], pieces.weights[:n], count)
    bins = Bins(lower, upper, loads, prices, TOLERANCE * loads.sum())
    lists = count, count, max(2, min(max(n, _LISTED) // count**2, n))
    counts = np.zeros(least.shape, np.int32)
    gaps, both_ways = EUCLIDEAN.distances(frozen(centers), centers), np.array([least, least.T])
    moves = Moves(gaps, both_ways, least, counts, np.empty(lists, np.int32), np.empty(lists))
    looks = work.rows_per_call(work.EXACT * work.distance_work(X.shape[1]))
    while not paths.balance(X, centers, bins, pieces, members, moves, looks):
        if pieces.used[0] + count > len(pieces.rows):
            pieces = _with_more_room(pieces, len(pieces.rows) - n)

    used = slice(pieces.used[0])
    rows, homes, amounts = pieces.rows[used], pieces.bins[used], pieces.weights[used]
    labels, arrivals = homes[:n].copy(), n + np.flatnonzero(amounts[n:] > amounts[rows[n:]])
    heaviest(rows[arrivals], homes[arrivals], amounts[arrivals], labels)
    margins[rows[n:]] = 0.0
    return Shipment(rows, homes, amounts, pieces.costs[used], labels, margins, prices)
