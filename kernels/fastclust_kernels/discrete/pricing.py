"""The price of every swap at once, from whole rows of the table of costs."""

from numba import prange

from fastclust_kernels.arrays import F64, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import kernel, routine
from fastclust_kernels.simd.rows import stripe


@routine
def _add_row(costs: F64, mass: float, first: float, second: float, gains: F64, losses: F64) -> None:
    for j in range(len(costs)):
        gains[j] += mass * (first - min(costs[j], first))
        losses[j] += mass * (min(max(costs[j], first), second) - first)


@kernel
def add_prices(
    table: Reads[F64, "n, t"],
    weights: Reads[F64, "n"],
    least: Reads[F64, "n, 2"],
    owners: Reads[I64, "n"],
    shares: int,
    gains: Writes[F64, "t"],
    losses: Writes[F64, "k, t"],
) -> None:
    """Add what the rows gain by each candidate, and then lose if their own centre gives way to it.

    ``least`` has each row's costs to its two nearest centres, of which ``owners`` names the first.
    """
    for share in prange(shares):
        start, stop = stripe(len(gains), signed(share), shares)
        for i in range(len(table)):
            costs, own = table[i, start:stop], losses[owners[i], start:stop]
            _add_row(costs, weights[i], least[i, 0], least[i, 1], gains[start:stop], own)
