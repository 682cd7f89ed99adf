"""The state of a transportation problem, which sends the rows' weight to *bins*.

Bins 0 to k - 1 are the clusters, where a unit of weight costs its squared distance. Bin k, if
there is one, takes the outliers at no cost. Each bin has a *price*, the multiplier of its limits,
and all weight lies where cost plus price is least. The assignment is then optimal as soon as every
load is within its limits, at the upper one if the price is positive and the lower one if negative.
"""

from typing import NamedTuple

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes
from fastclust_kernels.layout import HIGHEST_COST
from fastclust_kernels.runtime.jit import inline_routine
from fastclust_kernels.simd.rows import squared_distance


class Bins(NamedTuple):
    lower: Reads[F64, "bins"]
    upper: Reads[F64, "bins"]
    loads: Writes[F64, "bins"]
    prices: Writes[F64, "bins"]
    tolerance: float
    """A weight so small that it can only be rounding error."""


class Pieces(NamedTuple):
    """The weight that a row has in a bin. A piece never changes its bin, but may become empty.

    Piece ``i < n`` is row ``i`` where the scan put it. Later ones, *arrivals*, are made by moves.
    """

    rows: Writes[I32, "room"]
    bins: Writes[I32, "room"]
    weights: Writes[F64, "room"]
    costs: Writes[F64, "room"]
    """For each unit of weight."""
    next_of_row: Writes[I32, "room"]
    """Links the pieces of one row. -1 ends a list."""
    next_in_bin: Writes[I32, "room"]
    """Links the arrivals in one bin."""
    last_arrival: Writes[I32, "bins"]
    used: Writes[I64, "1"]


class Members(NamedTuple):
    """The rows that the scan put in bin ``a`` are ``rows[starts[a]:starts[a + 1]]``."""

    starts: Reads[I64, "bins + 1"]
    rows: Reads[I32, "n"]
    margins: Reads[F64, "n"]
    """Rising within a bin: lower bounds on how much dearer any other bin was, at ``prices``."""
    prices: Reads[F64, "bins"]


class Moves(NamedTuple):
    """For each pair of bins, a short list of the pieces that are cheapest to move between them."""

    gaps: Reads[F64, "k, k"]
    """The distances between centres."""
    least: Writes[F64, "2, bins, bins"]
    """``least[0, a, b]`` bounds from below the extra cost of moving any piece from a to b.

    ``least[1]`` is its transpose, so that a search in either direction reads along rows.
    """
    unlisted: Writes[F64, "bins, bins"]
    """The same for the pieces that are not on the list."""
    counts: Writes[I32, "bins, bins"]
    pieces: Writes[I32, "bins, bins, depth"]
    """Each list is a heap by ``extras``, and may hold pieces that have since become empty."""
    extras: Writes[F64, "bins, bins, depth"]
    """The extra cost of each listed piece."""


@inline_routine
def cost_in(X: Floats, i: int, centers: F64, j: int) -> float:
    """What a unit of row ``i`` costs in bin ``j``."""
    return min(squared_distance(X, i, centers, j), HIGHEST_COST) if j < len(centers) else 0.0
