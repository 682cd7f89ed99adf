"""The main comparisons, on the user's own rows."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.harness import peers
from bench.harness.cases import Case, rows_at_scale, thinned
from bench.harness.contest import table
from bench.harness.report import Part, Unusable
from bench.sections.speed import default_fits, to_convergence
from fastclust.data import as_matrix
from fastclust_kernels.arrays import Floats


def _read_csv(path: Path) -> tuple[Floats, str]:
    # This needs the cli extra, unlike the other sections.
    from fastclust.tables.prepare.intake import Choice, take_in

    intake = take_in(path, Choice(categorical="none"), False, {})
    X = intake.scan.take(np.arange(intake.scan.n_rows), intake.positions)
    whole = np.isfinite(X).all(axis=1)
    unused = list(intake.left_out)
    note = f"Left out: {np.count_nonzero(~whole):,} rows with gaps, and the columns {unused}."
    return X[whole], note


def file(options: Namespace) -> Iterator[Part]:
    path, k = options.file, options.clusters
    try:
        X, note = (np.load(path), "") if path.suffix.lower() == ".npy" else _read_csv(path)
        X = as_matrix(X, "The file")
    except (ValueError, EOFError) as error:
        raise Unusable(f"Cannot use {path}: {str(error).splitlines()[0]}") from None
    if k > len(X):
        raise Unusable(f"--clusters={k} is more than the {len(X):,} rows of {path}.")
    case = Case(f"{path.name}, k={k}", thinned(X, rows_at_scale(len(X), k, options)), k)
    yield f"{len(case.X):,} rows of {X.shape[1]} {X.dtype} columns, unscaled. {note}"
    yield table("Lloyd to convergence", [to_convergence(case, options)])
    if absent := peers.absent(options.full):
        yield f"Absent: {', '.join(absent)}."
    fits = default_fits(case, options, options.seeds)
    yield table(f"Default KMeans, mean of {options.seeds} seeds", [fits])
