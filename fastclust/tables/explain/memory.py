"""Taking note of a training table, so that later ones can be read and judged like it."""

import numpy as np

from fastclust.tables.explain.result import Result
from fastclust.tables.explain.sample import quantiles
from fastclust.tables.prepare.encoding import CATEGORY, Column
from fastclust.tables.training import Training
from fastclust_kernels.arrays import F64


def makeup_of(column: Column, cells: F64, quartiles: F64) -> F64:
    """Return a column's entry in ``Training.makeup``."""
    seen = cells[~np.isnan(cells)]
    missing, n = 1 - len(seen) / max(len(cells), 1), max(len(seen), 1)
    if count := len(column.levels):
        return np.append(missing, np.bincount(seen.astype(np.int64), minlength=count)[:count] / n)
    low, high = quartiles
    return np.array([missing, low, high, np.count_nonzero((low <= seen) & (seen <= high)) / n])


def remember(result: Result) -> Training:
    scan, sample, encoding = result.scan, result.sample, result.model.encoding
    notation, options = scan.notation, scan.notation.options
    ranges = np.array(
        [(scan.profiles[j].least, scan.profiles[j].greatest) for j in result.positions]
    )
    firsts = sample.values[sample.is_fair][:, encoding.value_starts[:-1]]
    sizes = quantiles(np.where(firsts == 0, np.nan, np.abs(firsts)), (0.02, 0.98))
    rare = (firsts >= [len(column.levels) for column in encoding.columns]).mean(axis=0)
    n = scan.n_rows - result.scores.rows_without_cells
    distances = result.distances[sample.indices[sample.is_fair]]
    quartiles = np.nan_to_num(quantiles(firsts, (0.25, 0.75))).T
    makeup = list(map(makeup_of, encoding.columns, firsts.T, quartiles))
    return Training(
        notation.decimal if notation.is_known else None,
        options.thousands is not None,
        list(options.missing),
        list(options.units),
        bool(options.lenient),
        np.where(encoding.kinds == CATEGORY, 0.0, ranges.T),
        np.nan_to_num(sizes, nan=1.0).clip(min=1e-300),
        rare * (encoding.kinds == CATEGORY),
        sample.usual(encoding)[[0, -1]],
        n,
        np.append(sample.sizes, n - sample.sizes.sum()) / n,
        float(np.nan_to_num(quantiles(distances[:, None], (0.5,))[0, 0])),
        makeup,
    )
