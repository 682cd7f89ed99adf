"""Answering for new rows from fitted centres, which are prepared once for all calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block, Data
from fastclust.data.intake import as_weights
from fastclust.engine.problem import Problem
from fastclust.estimators.base import Clusterer
from fastclust.estimators.new_rows import ready_rows
from fastclust.estimators.watching import Watched, prepared_from
from fastclust.metrics.prepared.base import Prepared
from fastclust.metrics.prepared.euclidean import EuclideanCenters
from fastclust.support import parameters
from fastclust.support.limits import check_memory
from fastclust_kernels.arrays import F64

Prepare = Callable[[Any], Prepared]
"""Takes ``cluster_centers_``. What it returns is kept under the function itself, as its key."""


def as_centers(centers: Any) -> F64:
    """A float64 copy of ``cluster_centers_``, which the user may have set to anything."""
    matrix = np.array(centers, dtype=np.float64, order="C")
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(
            f"cluster_centers_ has shape {matrix.shape}, and not a row for each centre."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("cluster_centers_ contains NaN or infinity.")
    return matrix


def prepare_euclidean(centers: Any) -> EuclideanCenters:
    return EuclideanCenters(as_centers(centers))


def _misfit(shape: tuple[int, ...], width: int) -> ValueError:
    return ValueError(f"cluster_centers_ has shape {shape}, but X has {width} columns.")


def _labels(block: Block, prepared: Prepared, threshold: float) -> Any:
    return prepared.labels(block.X, threshold)


def _distances(block: Block, prepared: Prepared) -> Any:
    return prepared.distances(block.X)


def _table(block: Block, prepared: Prepared) -> Any:
    return prepared.table(block.X)


def _nearest(block: Block, prepared: Prepared, count: int) -> Any:
    return np.hstack(prepared.nearest(block.X, count))


class CenterServer(Clusterer):
    """The methods of a fitted model with centres.

    Where the nearest of ``cluster_centers_`` decides, they ask the prepared centres. A subclass
    that overrides ``_against``, to map or to route its rows, is served by the problem it poses.
    """

    cluster_centers_: Any = Watched()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickled arrays borrow their memory, and only one that owns it is cheap to watch."""
        centers = state.get("cluster_centers_")
        if type(centers) is np.ndarray and not centers.flags.owndata:
            state = state | {"cluster_centers_": centers.copy()}
        super().__setstate__(state)

    def _centers(self) -> Any:
        """The fitted centres, as the metric takes them."""
        return np.array(self.cluster_centers_, dtype=np.float64, order="C")

    def _against(self, data: Data) -> tuple[Problem, Any]:
        """The problem that new rows pose to the fitted centres, and those centres."""
        centers = self._centers()
        shape = np.shape(getattr(self, "cluster_centers_", np.empty((1, data.width))))
        if len(shape) != 2 or not shape[0] or shape[1] != data.width:
            raise _misfit(shape, data.width)
        problem = self._pose_new(data, len(centers))
        return problem, problem.admissible(centers)

    def _pose_new(self, data: Data, k: int) -> Problem:
        """``_pose``, for rows that are given after the fit."""
        return self._pose(data, k)

    def _labels_in(self, sample: Problem) -> Any:
        return sample.labels_at(self._centers(), sample.cut_at(self._threshold()))

    def _preparer(self) -> Prepare | None:
        """How to prepare the centres for the present parameters, if there is a way."""
        return prepare_euclidean

    def _served(self, X: Any, sample_weight: Any = None) -> tuple[Prepared | None, Any, Any]:
        """The prepared centres, if there are such, and the rows as a matrix and as ``Data``.

        The matrix is None unless the rows are in memory and the centres prepared. Otherwise the
        ``Data`` may be.
        """
        fitted, data = self.__dict__, None
        is_plain = type(self)._against is CenterServer._against and "cluster_centers_" in fitted
        if not (is_plain and (prepare := self._preparer())):
            return None, None, self._new_data(X, sample_weight)
        if (rows := ready_rows(fitted, X, self._takes_sparse)) is None:
            data = self._new_data(X, sample_weight)
            rows = data.whole().X if data.resident else None
        prepared = prepared_from(fitted, "cluster_centers_", prepare)
        if prepared.width != (width := rows.shape[1] if data is None else data.width):
            raise _misfit(prepared.centers.shape, width)
        return prepared, rows, data

    def _served_as_posed(self, data: Data) -> tuple[Prepared, Any, Data]:
        """``_served`` for any model, for answers about all centres, which need no route."""
        problem, centers = self._against(data)
        rows = problem.data.whole().X if problem.data.resident else None
        return Prepared(problem.metric, centers), rows, problem.data

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, or -1 if that is farther than ``threshold_``."""
        prepared, rows, data = self._served(X)
        if prepared is None:
            return self._labels_in(self._against(data)[0])
        if rows is None:
            return data.labels(_labels, prepared, self._threshold(), last_tie=Cut().row)
        return prepared.labels(rows, self._threshold())

    def score_samples(self, X: Any) -> Any:
        """Return minus each row's distance to its nearest centre: lower is more outlying."""
        prepared, rows, data = self._served(X)
        if prepared is None:
            problem, centers = self._against(data)
            return -problem.published(problem.distances(centers))
        if rows is None:
            return -data.per_row(_distances, prepared, dtype=np.float64)
        return -prepared.distances(rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of ``X``, without the same share of outliers as in the fit."""
        prepared, rows, data = self._served(X, sample_weight)
        if prepared is not None and rows is not None:
            weights = as_weights(sample_weight, rows.shape[0]) if data is None else data.weights
            m = self._outlier_share * (float(weights.sum()) if len(weights) else rows.shape[0])
            if (cost := prepared.cost(rows, weights, m, self._power())) is not None:
                return -cost
        # Rows in storage are trimmed without holding their distances.
        problem, centers = self._against(data := data or self._new_data(X, sample_weight))
        problem.drop(self._outlier_share * data.total_weight, limited=not self._wants_outliers)
        return -problem.published_cost(problem.evaluate(centers).cost)

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to each centre."""
        prepared, rows, data = self._served(X)
        if prepared is None:
            prepared, rows, data = self._served_as_posed(data)
        source = data if rows is None else rows
        if source is rows or not data.lazy:
            size = source.shape[0] * prepared.k * source.dtype.itemsize
            check_memory(size, "The table of distances", "Transform fewer rows at a time.")
        if rows is None:
            return data.per_row(_table, prepared, dtype=data.dtype, width=prepared.k)
        return prepared.table(rows)

    def nearest_centers(self, X: Any, n: int = 1) -> tuple[Any, Any]:
        """Return each row's ``n`` nearest centres, the nearest first, without a table of all.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        n : int, default=1

        Returns
        -------
        distances : ndarray of shape (n_samples, n)
        indices : ndarray of shape (n_samples, n)
            Outliers too get their nearest centres. Ties go to the lower index.
        """
        prepared, rows, data = self._served(X)
        if prepared is None:
            prepared, rows, data = self._served_as_posed(data)
        if type(n) is not int or not 1 <= n <= prepared.k:  # the full check is slow
            n = parameters.whole("n", n, 1, prepared.k)
        source = data if rows is None else rows
        if source is rows or not data.lazy:
            size = 32.0 * source.shape[0] * n
            check_memory(size, "The nearest centres", "Lower n, or pass fewer rows at a time.")
        if rows is None:
            both = data.per_row(_nearest, prepared, n, dtype=np.float64, width=2 * n)
            return both[:, :n].astype(data.dtype), both[:, n:].astype(np.int32)
        distances, nearest = prepared.nearest(rows, n)
        return distances.astype(rows.dtype, copy=False), nearest
