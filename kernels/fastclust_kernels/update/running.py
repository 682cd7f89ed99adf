"""Running means: moving each centre towards the rows of a batch that it has drawn."""

from fastclust_kernels.arrays import F64, I32, Floats, Indices, Reads, Writes
from fastclust_kernels.runtime.jit import serial_kernel


@serial_kernel
def pull(
    X: Reads[Floats, "n, d"],
    labels: Reads[I32, "n"],
    rates: Reads[F64, "n"],
    centers: Reads[F64, "k, d"],
    moved: Writes[F64, "k, d"],
) -> None:
    """Add each row's difference from its centre, times its rate, to that centre in ``moved``."""
    for i in range(len(X)):
        if rates[i] > 0.0:
            x, center, out, rate = X[i], centers[labels[i]], moved[labels[i]], rates[i]
            for c in range(len(x)):
                out[c] += rate * (x[c] - center[c])


@serial_kernel
def add_sparse(
    starts: Reads[Indices, "n + 1"],
    columns: Reads[Indices, "entries"],
    values: Reads[Floats, "entries"],
    labels: Reads[I32, "n"],
    rates: Reads[F64, "n"],
    moved: Writes[F64, "k, d"],
) -> None:
    """Add each CSR row, times its rate, to its centre in ``moved``."""
    for i in range(len(labels)):
        for entry in range(starts[i], starts[i + 1]):
            moved[labels[i], columns[entry]] += rates[i] * values[entry]
