"""The best centres for one column, where clusters are runs of the sorted values."""

from fastclust_kernels.arrays import F64, I64, Reads, Writes, signed
from fastclust_kernels.column.priced import best_runs
from fastclust_kernels.column.runs import make_runs
from fastclust_kernels.column.sorting import tally
from fastclust_kernels.column.trimmed import best_trimmed_runs, count_pieces, cut_up
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.jit import serial_kernel


@serial_kernel
def solve(
    values: Reads[F64, "n"],
    weights: Reads[F64, "n or 0"],
    m: float,
    power: int,
    most_entries: float,
    centers: Writes[F64, "k"],
    found: Writes[I64, "1"],
) -> None:
    """Write distinct centres in rising order, and their number, which is below k only at no cost.

    With outliers it is 0 unless the weights are whole and the table has at most ``most_entries``.
    """
    (x, w), k = tally(values, weights), len(centers)
    if len(x) <= k:
        copy_row(x, centers)
        found[0] = len(x)
    elif m == 0.0:
        best_runs(x, w, power, centers)
        found[0] = k
    elif k * m * count_pieces(w, m) <= most_entries:
        x, w = cut_up(x, w, m)
        found[0] = best_trimmed_runs(make_runs(x, w, power), signed(m), centers)
    else:
        found[0] = 0
