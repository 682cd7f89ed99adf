"""The main comparisons, on the user's own rows."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import peers
from bench.report import Part, Unusable
from bench.sections.contest import Case, rows_at_scale, table, thinned
from bench.sections.speed import default_fits, to_convergence
from fastclust.data import as_matrix
from fastclust.extras import require
from fastclust_kernels.arrays import Floats


def _read_csv(path: Path) -> tuple[Floats, str]:
    duckdb = require("duckdb", "cli")
    try:
        relation = duckdb.read_csv(str(path.resolve()), sample_size=-1)
        columns = relation.select_types(["BIGINT", "DOUBLE"]).fetchnumpy()
    except duckdb.Error as error:
        raise ValueError(f"found no columns of numbers ({error})") from None
    X = np.column_stack([np.ma.filled(c.astype(float), np.nan) for c in columns.values()])
    whole = np.isfinite(X).all(axis=1)
    unused = [name for name in relation.columns if name not in columns]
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
