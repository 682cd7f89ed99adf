"""Fitting an estimator to a table's rows, or to a sample of them."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fastclust.engine.sampling import generous_share
from fastclust.estimators.base import Clusterer
from fastclust.estimators.catalog import estimator_class
from fastclust.outliers.tight_groups import TightGroupWarning
from fastclust.support import notices, parameters
from fastclust.tables.fitted import own_centers
from fastclust.tables.model import TableModel
from fastclust.tables.options import TableError, counted
from fastclust.tables.prepare.columns import check_degrees
from fastclust.tables.prepare.directions import (
    compares_directions,
    filled_along,
    has_data,
    of_one_length,
)
from fastclust.tables.prepare.intake import Intake, Names
from fastclust.tables.prepare.missing import filled
from fastclust.tables.prepare.preparation import UNKNOWN_SHARE, Preparer
from fastclust.tables.prepare.trials import is_handful, stand_ins
from fastclust.tables.read.scan import Scan
from fastclust.tables.scaling import Rows
from fastclust_kernels.arrays import F64, I32, I64, Bools


class Task(NamedTuple):
    """What the estimator is to find."""

    estimator: Any
    k: int
    n_outliers: Any
    """As the user gave it. The estimator's own is for the rows that it sees."""
    m: float
    share: float
    """The outliers' weight in the whole table, and its share. For "auto", 0 and a guess."""
    indices: I64
    """Of the rows to fit."""
    is_sampled: bool
    is_weighted: bool
    seed: int

    @property
    def limits_sizes(self) -> bool:
        return bool(getattr(self.estimator, "_limits_sizes", False))


def new_estimator(method: Any, n_clusters: int | None, n_outliers: Any, seed: int) -> Any:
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


def pose(
    estimator: Any, k: int, intake: Intake, sample: int | None, seed: int
) -> tuple[Task, Rows]:
    """Choose the rows to fit, and tell the estimator how many of those to leave out."""
    scan, asked, weighted = intake.scan, estimator.n_outliers, intake.weights is not None
    automatic = parameters.is_auto(asked)
    m = 0.0 if automatic else intake.outlier_weight(asked)
    share = UNKNOWN_SHARE if automatic else m / intake.total_weight
    rows, indices, sampled = intake.sample(sample, seed)
    if (by_direction := compares_directions(estimator)) or intake.encoding.longitudes():
        usable = has_data(intake.encoding.features(rows.X), by_direction)
        rows, indices = rows.where(usable), indices[usable]
    task = Task(estimator, k, asked, m, share, indices, sampled, weighted, seed)
    if len(indices) < k + (0 if sampled or weighted else m):
        raise TableError(
            f"{counted(k, 'cluster')} and {counted(round(m), 'outlier')} need more than the "
            f"{counted(len(indices), 'row')} with data in {scan.table.title}."
        )
    if task.limits_sizes and sampled:
        raise TableError(f"size_min and size_max need all rows: pass --sample {scan.n_rows}.")
    if sampled and m:  # a sample may hold more than its share of the outliers
        estimator.n_outliers = generous_share(share, len(indices))
    elif not automatic:
        estimator.n_outliers = int(m) if m.is_integer() else share
    return task, rows


class _Found(NamedTuple):
    centers: F64
    donors: F64
    """The points from which to fill gaps."""
    least_threshold: float


def _least_threshold(task: Task, X: F64) -> float:
    """Return the estimator's threshold if it is lifted beyond the rows that it kept, else -inf.

    Few rows in many columns pull their centres close, so that new rows lie farther than they do.
    """
    estimator = task.estimator
    if not (task.n_outliers and math.isfinite(estimator.threshold_)):
        return -math.inf
    distances = -np.asarray(estimator.score_samples(X))
    farthest = distances.max(where=estimator.labels_ >= 0, initial=-math.inf)
    is_lifted = estimator.threshold_ > farthest and not math.isclose(estimator.threshold_, farthest)
    return float(estimator.threshold_) if is_lifted else -math.inf


def _fit(task: Task, rows: Rows) -> _Found:
    """Fit to scaled rows."""
    estimator, k, has_holes = task.estimator, task.k, np.isnan(rows.X).any()
    by_direction = compares_directions(estimator)

    def typical(count: int) -> F64:
        X = of_one_length(rows.X) if by_direction else rows.X
        return stand_ins(Rows(X, rows.weights), count, task.share, task.seed)

    def fit(donors: F64 | None) -> F64:
        X = rows.X if donors is None else (filled_along if by_direction else filled)(rows.X, donors)
        estimator.fit(X, **({"sample_weight": rows.weights} if task.is_weighted else {}))
        return X

    X = fit(typical(k) if has_holes else None)
    if (centers := own_centers(estimator)) is not None:
        sizes = np.bincount(estimator.labels_ + 1, rows.weights, k + 1)[1:]
        return _Found(
            centers, centers[np.argsort(-sizes, kind="stable")], _least_threshold(task, X)
        )
    # These clusters have any shape, and the middle of a ring is no place for a row.
    donors = typical(max(k, min(10 * k, len(X) // 10)))
    if has_holes:
        X = fit(donors)
    members = (estimator.labels_ == j for j in range(k))
    means = [np.average(X[m], 0, rows.weights[m]) if m.any() else donors[0] for m in members]
    return _Found(np.array(means), donors, _least_threshold(task, X))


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


def fit_model(
    task: Task, intake: Intake, rows: Rows, scale: str | None, transform: Names
) -> TableModel:
    """Scale the rows and fit them.

    Until all rows are ranked, the model has the estimator's numbers, and only a least threshold.
    """
    estimator, k, scan = task.estimator, task.k, intake.scan
    preparer = intake.preparer(rows, scale, transform, task.seed)
    if preparer.scale == "degrees":
        check_degrees(scan, intake.positions)
    trims = task.m or parameters.is_auto(task.n_outliers)
    gross = preparer.gross(rows.X[:0] if trims else rows.X)
    preparation = preparer.choose(k, task.share)
    if by_direction := compares_directions(estimator):
        preparation = preparation.unshifted()
    rows = preparation.scaled(rows)
    with _warnings_as_notes(scan, task.indices):
        found = _fit(task, rows)
        if gross.any():
            withheld = not task.limits_sizes and _wastes_centers(
                estimator.labels_, gross, rows, k, preparer
            )
            scan.notes.append(_gross_note(int(gross.sum()), withheld))
            if withheld:
                found = _fit(task, rows.where(~gross))
    return TableModel(
        estimator,
        intake.columns,
        width=len(scan.table.names),
        scale=preparation.scale,
        scaling=preparation.scaling,
        scaled_centers=found.centers,
        donors=found.donors,
        numbers=np.arange(k, dtype=np.int32),
        threshold=found.least_threshold,
        encoding=preparation.encoding,
        by_direction=by_direction,
    )
