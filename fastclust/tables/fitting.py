"""Clustering a table."""

from typing import Any

from fastclust.support import parameters
from fastclust.tables.estimating import fit_model, new_estimator, pose
from fastclust.tables.labelled import Labelled
from fastclust.tables.phases import phase
from fastclust.tables.prepare.directions import compares_directions
from fastclust.tables.prepare.intake import Choice, Names, take_in
from fastclust.tables.prepare.meaning import interpret
from fastclust.tables.ranking import label

_FOLLOW_DENSITY = ("GaussianMixture", "KernelKMeans", "SpectralClustering")
"""To these methods the gap between two levels of any category would outweigh all numbers."""


def fit_table(
    table: Any,
    n_clusters: int | None = None,
    *,
    n_outliers: float | str | None = None,
    method: Any = "kmeans",
    columns: Names = None,
    exclude: Names = None,
    describe: Names = None,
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
        A CSV or TSV file (also gzipped), a Parquet file, a workbook or an ``.npy`` file; a folder
        or a pattern of Parquet or ``.npy`` files; or a pandas, Polars or Arrow frame, which is not
        changed.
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
    describe : list of str, optional
        Columns not to use, but to show in the summary and the report. Those quote no other
        unused column.
    categorical : list of str or "none", optional
        More columns to use as categories, such as a region coded from 1 to 9. "none" uses none.
    dates : list of str, optional
        Columns of dates to use too, as days.
    weights : str, optional
        A column that says how many times each row counts.
    scale : {"auto", "trimmed", "clusters", "robust", "standard", "none"}, optional
        "auto", the default for tables, divides each column by its spread within clusters if there
        are clear gaps, and otherwise by its standard deviation without outliers. "none" is
        the default for an array, a column of vectors by itself, and the cosine.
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
    estimator = new_estimator(method, n_clusters, n_outliers, seed)
    k = parameters.whole("n_clusters", getattr(estimator, estimator._count_parameter))
    on_the_globe = getattr(estimator, "metric", None) == "haversine"
    prefers_numbers = type(estimator).__name__ in _FOLLOW_DENSITY
    choice = Choice(
        columns, exclude, weights, categorical, dates, prefers_numbers, on_the_globe, describe
    )
    if compares_directions(estimator) and scale in (None, "auto"):
        scale = "none"
    intake = take_in(table, choice, verbose, reading)
    interpret(intake, choice, scale)
    task, rows = pose(estimator, k, intake, sample, seed)
    with phase("fitting", verbose):
        model = fit_model(task, intake, rows, scale, transform)
    del rows
    return label(model, task, intake, verbose)
