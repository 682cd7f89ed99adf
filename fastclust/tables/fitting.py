"""Clustering a table."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from fastclust.estimators.base import Clusterer
from fastclust.estimators.catalog import estimator_class
from fastclust.outliers.tight_groups import TightGroupWarning
from fastclust.support import notices, parameters
from fastclust.tables.labelled import Labelled
from fastclust.tables.model import TableModel, own_centers
from fastclust.tables.options import TableError, counted
from fastclust.tables.phases import phase
from fastclust.tables.prepare.columns import check_degrees
from fastclust.tables.prepare.intake import Choice, Intake, Names, take_in
from fastclust.tables.prepare.missing import filled
from fastclust.tables.prepare.preparation import UNKNOWN_SHARE, Preparer
from fastclust.tables.prepare.trials import is_handful, stand_ins
from fastclust.tables.read.scan import Scan
from fastclust.tables.scaling import Rows, spread_out
from fastclust.tables.spool import scratch
from fastclust.tables.training import Training
from fastclust_kernels.arrays import F64, I32, I64, Bools, frozen
from fastclust_kernels.trim import select

_FOLLOW_DENSITY = ("GaussianMixture", "KernelKMeans", "SpectralClustering")
"""To these methods the gap between two levels of any category would outweigh all numbers."""


def _estimator(method: Any, n_clusters: int | None, n_outliers: Any, seed: int) -> Any:
    if isinstance(method, str):
        if n_clusters is None:
            raise TypeError("n_clusters is required, unless method is an estimator.")
        method = estimator_class(method)()
    if not isinstance(method, Clusterer):
        raise TypeError(f"method must be a name or one of fastclust's estimators, got {method!r}.")
    estimator = clone(method)
    given = {estimator._count_parameter: n_clusters, "n_outliers": n_outliers}
    given["random_state"] = seed if estimator.random_state is None else None
    return estimator.set_params(**{key: value for key, value in given.items() if value is not None})


def _fit(
    estimator: Any, rows: Rows, weighted: bool, k: int, share: float, seed: int
) -> tuple[F64, F64]:
    """Fit to scaled rows. Return the centres, and the points from which to fill gaps."""

    def fit(X: F64) -> None:
        estimator.fit(X, **({"sample_weight": rows.weights} if weighted else {}))

    has_holes = np.isnan(rows.X).any()
    X = filled(rows.X, stand_ins(rows, k, share, seed)) if has_holes else rows.X
    fit(X)
    if (centers := own_centers(estimator)) is not None:
        sizes = np.bincount(estimator.labels_ + 1, rows.weights, k + 1)[1:]
        return centers, centers[np.argsort(-sizes, kind="stable")]
    # These clusters have any shape, and the middle of a ring is no place for a row.
    donors = stand_ins(rows, max(k, min(10 * k, len(X) // 10)), share, seed)
    if has_holes:
        fit(X := filled(rows.X, donors))
    members = (estimator.labels_ == j for j in range(k))
    means = [np.average(X[m], 0, rows.weights[m]) if m.any() else donors[0] for m in members]
    return np.array(means), donors


def _wastes_centers(labels: I32, gross: Bools, rows: Rows, k: int, preparer: Preparer) -> bool:
    """Tell whether a few wild rows, such as typing errors, took centres that the others need."""
    if preparer.scale != "auto" or np.average(gross, weights=rows.weights) > UNKNOWN_SHARE:
        return False
    wild = np.bincount(labels, gross * rows.weights / rows.weights.mean(), k)
    # A row that lacks the wild column may join such a centre too, so only complete rows count.
    sound = np.bincount(labels, ~gross & ~np.isnan(rows.X).any(axis=1), k)
    taken = int(np.sum(is_handful(wild, len(labels)) & (wild > 0) & (sound == 0)))
    # If the other rows form just the remaining clusters, k was chosen to leave these their own.
    return taken > 0 and (not preparer.has_gaps(k - taken) or preparer.has_gaps(k))


def _gross_note(count: int, is_withheld: bool) -> str:
    found = f"Found {counted(count, 'row')} with a cell far beyond the rest of its column"
    if is_withheld:
        return (
            f"{found}. Such rows do not shape the clusters, but each has joined the nearest: "
            "--outliers would label them -1."
        )
    return f"{found}: --outliers would keep such rows from shaping the clusters."


@contextlib.contextmanager
def _warnings_as_notes(scan: Scan, indices: I64) -> Iterator[None]:
    """Put an estimator's warnings in the summary, with rows numbered as in the table."""
    with notices.collecting() as caught:
        yield
    last = {type(warning): warning for warning in caught}  # a refit repeats them
    for warning in last.values():
        message = str(warning)
        if isinstance(warning, TightGroupWarning):
            size = round(warning.size * scan.n_rows / len(indices))
            message = (
                f"About {size:,} outliers form a tight group, row "
                f"{scan.row_number(indices[warning.row])} among them. If it is a true cluster, "
                "raise -k or lower --outliers."
            )
        scan.notes.append(message)


def _farthest(intake: Intake, distances: F64, m: float) -> tuple[Bools, float]:
    """Mark the rows that make up the farthest weight ``m``, and return the last distance kept."""
    n = len(distances)
    if m == 0:
        return np.zeros(n, np.bool_), math.inf
    # The selection takes no NaN and nothing negative, as a mixture's distances can be.
    keys, least = scratch(n, np.float64), min(0.0, np.fmin.reduce(distances))
    for rows in intake.scan.slices():
        keys[rows] = np.nan_to_num(distances[rows] - least, nan=0.0)
    weights = frozen(np.empty(0) if intake.weights is None else intake.weights)
    # It copies the rows from a floor upward, so a good guess at one saves memory.
    guess = np.quantile(keys[spread_out(n, 100_000, 0)], max(0, 0.99 - 2 * m / intake.total_weight))
    key, boundary, _ = select.cut(keys, weights, m, float(guess))
    if boundary < 0:
        key, boundary, _ = select.cut(keys, weights, m, 0.0)
    dropped = keys > key
    dropped[boundary + 1 :] |= keys[boundary + 1 :] == key
    dropped &= ~np.isnan(distances)
    return dropped, float(np.fmax.reduce(distances, where=~dropped, initial=least))


def _numbers_by_size(intake: Intake, clusters: I32, dropped: Bools, centers: F64) -> I32:
    sizes = np.zeros(len(centers))
    for rows in intake.scan.slices():
        weights = ~dropped[rows] * (1.0 if intake.weights is None else intake.weights[rows])
        sizes += np.bincount(clusters[rows] + 1, weights, len(centers) + 1)[1:]
    return np.argsort(np.lexsort((*centers.T[::-1], -sizes))).astype(np.int32)


def fit_table(
    table: Any,
    n_clusters: int | None = None,
    *,
    n_outliers: float | str | None = None,
    method: Any = "kmeans",
    columns: Names = None,
    exclude: Names = None,
    categorical: Names = None,
    dates: Names = None,
    weights: str | None = None,
    scale: str | None = None,
    transform: Names = None,
    sample: int | None = None,
    random_state: int = 0,
    verbose: bool = False,
    **reading: Any,
) -> Labelled:
    """Cluster the rows of a table that may have categories, missing values, skew and outliers.

    Parameters
    ----------
    table : path, data frame or array
        A CSV or TSV file (also gzipped), a Parquet file, a workbook or an ``.npy`` file; or a
        pandas, Polars or Arrow frame, which is not changed.
    n_clusters : int
    n_outliers : int, float or "auto", optional
        The count, or the share in [0, 1), of rows to label -1. By default none.
    method : str or estimator, default="kmeans"
        An estimator's name in any case, or an instance with its own parameters set.
    columns : list of str, optional
        The columns to use. By default the numbers, categories and vectors: not ids, names, free
        text, dates or constants.
    exclude : list of str, optional
        Columns not to use.
    categorical : list of str or "none", optional
        More columns to use as categories, such as a region coded from 1 to 9. "none" uses none.
    dates : list of str, optional
        Columns of dates to use too, as days.
    weights : str, optional
        A column that says how many times each row counts.
    scale : {"auto", "trimmed", "clusters", "robust", "standard", "none"}, optional
        "auto", the default for tables, divides each column by its spread within clusters if there
        are clear gaps, and otherwise by its standard deviation without outliers. "none" is
        the default for an array, or a column of vectors by itself.
    transform : "auto", "none" or list of str, optional
        The columns whose upper tail is drawn in by a logarithm. "auto", the default where
        ``scale`` is "auto", takes the skewed ones.
    sample : int, optional
        The most rows to fit; all rows are labelled and ranked. By default 2,000,000, or
        fewer if they would take over 256 MB.
    random_state : int, default=0
    verbose : bool, default=False
        Show progress on standard error.
    **reading
        Any of the fields of ``fastclust.tables.ReadOptions``.

    Returns
    -------
    Labelled
        The labels, the summary and the ``model``, with methods to write rows and a report.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"name": list("abcdef"), "size": [1, 2, 3, 51, 52, 999]})
    >>> fit_table(frame, 2, n_outliers=1).labels.tolist()
    [0, 0, 0, 1, 1, -1]
    """
    seed = parameters.whole("random_state", random_state, 0)
    estimator = _estimator(method, n_clusters, n_outliers, seed)
    k = parameters.whole("n_clusters", getattr(estimator, estimator._count_parameter))
    on_the_globe = getattr(estimator, "metric", None) == "haversine"
    prefers_numbers = type(estimator).__name__ in _FOLLOW_DENSITY
    choice = Choice(columns, exclude, weights, categorical, dates, prefers_numbers, on_the_globe)
    intake = take_in(table, choice, verbose, reading)
    scan, asked = intake.scan, estimator.n_outliers
    automatic = parameters.is_auto(asked)
    m = 0.0 if automatic else intake.outlier_weight(asked)
    share = UNKNOWN_SHARE if automatic else m / intake.total_weight
    rows, indices, sampled = intake.sample(sample, seed)
    if len(indices) < k + (0 if sampled or weights else m):
        raise TableError(
            f"{counted(k, 'cluster')} and {counted(round(m), 'outlier')} need more than the "
            f"{counted(len(indices), 'row')} with data in {scan.table.title}."
        )
    limited = getattr(estimator, "_limits_sizes", False)
    if limited and sampled:
        raise TableError(f"size_min and size_max need all rows: pass --sample {scan.n_rows}.")
    if sampled and m:  # a sample may hold more than its share of the outliers
        margin = (3 * math.sqrt(share * len(indices)) + 1) / len(indices)
        estimator.n_outliers = share + min(margin, (1 - share) / 2)
    elif not automatic:
        estimator.n_outliers = int(m) if m.is_integer() else share

    with phase("fitting", verbose):
        preparer = intake.preparer(rows, scale, transform, seed)
        if preparer.scale == "degrees":
            check_degrees(scan, intake.positions)
        gross = preparer.gross(rows.X[:0] if m or automatic else rows.X)
        encoding, scaling, scale = preparation = preparer.choose(k, share)
        rows = preparation.scaled(rows)
        with _warnings_as_notes(scan, indices):
            centers, donors = _fit(estimator, rows, weights is not None, k, share, seed)
            if gross.any():
                withheld = not limited and _wastes_centers(
                    estimator.labels_, gross, rows, k, preparer
                )
                scan.notes.append(_gross_note(int(gross.sum()), withheld))
                if withheld:
                    rows = rows.where(~gross)
                    centers, donors = _fit(estimator, rows, weights is not None, k, share, seed)
    del rows, preparer
    numbers, width = np.arange(k, dtype=np.int32), len(scan.table.names)
    model = TableModel(
        estimator,
        intake.columns,
        width,
        scale,
        scaling,
        centers,
        donors,
        numbers,
        math.inf,
        encoding,
    )
    scores = model.score(scan, intake.positions, verbose)
    m = float(estimator.n_outliers_) if automatic else m
    if (automatic and sampled) or (asked and not m):
        # Rows that the fit did not see are judged as predict will judge those of a later table.
        fitted = (
            scores.distances[indices[estimator.labels_ >= 0]] if automatic else scores.distances
        )
        model.threshold = float(np.fmax.reduce(fitted))
        if automatic and math.isfinite(estimator.threshold_):
            model.threshold = max(model.threshold, model.distance_unit * estimator.threshold_)
        dropped = scores.distances > model.threshold
    else:
        dropped, model.threshold = _farthest(intake, scores.distances, m)

    clusters = scores.nearest
    if limited:  # the limits hold for the fit's labels, and not for the nearest centres
        clusters = clusters.copy()
        clusters[indices], dropped[indices] = estimator.labels_, estimator.labels_ < 0
    model.numbers = _numbers_by_size(intake, clusters, dropped, centers)
    model.scaled_centers = centers[np.argsort(model.numbers)]
    for part in scan.slices():
        scores.nearest[part] = np.append(model.numbers, -1)[scores.nearest[part]]
    scores = scores._replace(rows_far_beyond=0)
    result = Labelled(
        model,
        scan,
        intake.positions,
        scores,
        dropped,
        intake.left_out,
        intake.described,
        is_fit=True,
    )
    if limited:
        result.labels[:] = np.append(model.numbers, -1)[np.where(dropped, -1, clusters)]
    model.training = Training.of(result)
    return result
