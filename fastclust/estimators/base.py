"""What every estimator shares: turning arguments into a problem, and the frame of a fit."""

import contextlib
import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastclust.data import Data, as_data, header_of
from fastclust.data.magnitudes import check_magnitudes
from fastclust.engine.condensing import held_rows
from fastclust.engine.coreset import coreset_size
from fastclust.engine.problem import Problem
from fastclust.estimators.callbacks import CallsBack
from fastclust.metrics import Metric, euclidean_for
from fastclust.outliers.count import estimate_outliers, leaving_k_rows
from fastclust.outliers.tight_groups import at_hand, warn_of_tight_group
from fastclust.support import parameters
from fastclust.support.limits import MAX_CLUSTERS, check_memory, check_work
from fastclust.support.progress import reporting
from fastclust.support.upgrade import UpgradedWhenUnpickled
from fastclust.support.work import scan_work, settled_threads

_ROUNDING = 1e-10
"""Of a distance: how far it may differ between dense and sparse rows. One training row lies right
on the threshold, and must stay inside in either form."""
_TINY_COST = 1e-280


def new_data(model: Any, X: Any, sample_weight: Any = None, sparse: bool = False) -> Data:
    """Check rows against the columns that ``model`` was fitted to."""
    header = header_of(X)
    # A frame's names are checked first, since a wrong column explains the errors that it would
    # cause.
    if hasattr(header, "columns"):
        validate_data(model, header, skip_check_array=True, reset=False)
        return as_data(X, sample_weight, sparse=sparse)
    data = as_data(X, sample_weight, sparse=sparse)
    validate_data(model, header, skip_check_array=True, reset=False)
    return data


class Clusterer(UpgradedWhenUnpickled, CallsBack, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Base of all estimators. A subclass's ``fit`` works inside ``_fitting``."""

    _count_parameter: ClassVar[str] = "n_clusters"
    _takes_sparse: ClassVar[bool] = False
    _needs_all_rows: ClassVar[bool] = False
    _restarts_on_samples: ClassVar[bool] = False
    _judges_by_density: ClassVar[bool] = False
    """If so, its fit finds the count for "auto" itself, and calls ``_drop_noise``."""
    _stored: ClassVar[tuple[str, ...]] = ("n_outliers_", "threshold_", "_outlier_share")
    """The fitted attributes that prediction needs, besides the features' count and names."""
    _stored_if_set: ClassVar[tuple[str, ...]] = ()
    """Further attributes to save, without which a model still predicts."""
    _outlier_share = 0.0

    n_outliers: Any
    random_state: Any
    verbose: Any

    def _power(self) -> int:
        return 2

    @property
    def _wants_outliers(self) -> bool:
        """If so ``threshold_`` is finite, even after a fit that drops no row."""
        return bool(self.n_outliers)

    def _metric(self, data: Data) -> Metric:
        return euclidean_for(data)

    def _pose(self, data: Data, k: int) -> Problem:
        """The problem that some rows pose, as yet without outliers."""
        return Problem(data, k, 0.0, self._power(), self._metric(data))

    def _cluster_count(self) -> int:
        name = self._count_parameter
        return parameters.whole(name, getattr(self, name), 1, MAX_CLUSTERS)

    def _problem(self, X: Any, sample_weight: Any) -> Problem:
        """Check the data and the parameters that all estimators have."""
        name = self._count_parameter
        k = self._cluster_count()
        data = as_data(X, sample_weight, sparse=self._takes_sparse)
        if self._needs_all_rows:
            data = data.loaded()
        n, total = data.shape[0], data.total_weight
        if k > n:
            raise ValueError(f"{name}={k} is more than the number of rows, n_samples={n}.")
        # The count for "auto" is estimated later, in _fitting, where progress can be shown.
        asked = 0 if parameters.is_auto(self.n_outliers) else self.n_outliers
        m = parameters.outlier_weight(asked, total, data.counts_rows)
        if m and data.counts_rows and k + m > total:
            raise ValueError(
                f"n_outliers={self.n_outliers} leaves {total - m:g} of {total:g} rows, "
                f"fewer than {name}={k}."
            )
        self._check_size(data, k)
        as_given = data.sparse and callable(getattr(self, "init", None))  # it gets sparse rows
        problem = self._pose(data if as_given else held_rows(data), k)
        problem.drop(m, limited=not parameters.is_auto(self.n_outliers))
        if problem.metric.has_unit and problem.data.resident:  # others are checked in _fitting
            check_magnitudes(problem.data)
        return problem

    def _repeats(self, name: str) -> float:
        """A parameter that multiplies the work. A bad value is left for its own check to name."""
        value = getattr(self, name, 1)
        return float(value) if isinstance(value, Real) and 1 < float(value) <= 1e6 else 1.0

    def _check_size(self, data: Data, k: int) -> None:
        """Refuse now what would otherwise fail at the end of the fit, or never reach it."""
        name, n = self._count_parameter, data.shape[0]
        if data.resident:
            check_memory(32.0 * n, f"A fit of {n:,} rows", "Fit a sample, or pass a memory map.")
        elif not data.lazy and getattr(self, "compute_labels", True):
            way_out = "Fit a sample and predict in parts, or pass a Dask array."
            check_memory(4.0 * n, f"labels_ for {n:,} rows", way_out)
        what, per_row = f"{name}={k:,} on {n:,} rows", 30.0 * scan_work(1, k, data.row_entries)
        share = n / 1000 if data.lazy else n  # a Dask cluster may have that many cores
        check_work(share * per_row, what, f"Lower {name}, or fit a sample.")
        runs, effort = self._repeats("n_init"), self._repeats("effort")
        sampled = min(n, coreset_size(k, effort))
        work = runs * (sampled if self._restarts_on_samples else share) * per_row
        check_work(work, f"n_init={runs:,.0f} with {what}", "Lower n_init.")
        check_work(
            runs * effort * sampled * per_row, f"effort={effort:g} with {what}", "Lower effort."
        )

    @contextlib.contextmanager
    def _fitting(
        self, X: Any, sample_weight: Any, y: Any = None
    ) -> Iterator[tuple[Problem, np.random.Generator]]:
        """Give the problem and a generator. A fit that fails leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            rng = parameters.generator(self.random_state)
            verbose = self.verbose
            if not isinstance(verbose, bool | np.bool_):
                verbose = parameters.whole("verbose", verbose, 0)
            problem = self._problem(X, sample_weight)
            # Only frames have names to record or forget, and the call would slow a tiny fit.
            if type(X) is not np.ndarray or "feature_names_in_" in before:
                validate_data(self, header_of(X), skip_check_array=True)
            self.n_features_in_ = problem.data.shape[1]
            with (
                self._calling_back(X, y, sample_weight) as listener,
                reporting(bool(verbose), listener) as progress,
                settled_threads(),
            ):
                problem.report, problem.data.watch = progress
                if parameters.is_auto(self.n_outliers) and not self._judges_by_density:
                    problem.m = estimate_outliers(problem)
                self._outlier_share = self._publish_count(problem)
                yield problem, rng
            # Checking rows in storage takes another read, so a fit of ordinary cost is spared it.
            in_doubt = not problem.data.resident and getattr(self, "inertia_", 0.0) < _TINY_COST
            if in_doubt and problem.metric.has_unit:
                check_magnitudes(problem.data)
            if problem.m and getattr(self, "labels_", None) is not None:
                sample, n = at_hand(problem), problem.data.shape[0]
                labels = self.labels_ if sample is problem else self._labels_in(sample)
                warn_of_tight_group(sample, labels, n, self._count_parameter)
        except BaseException:
            self.__dict__ = before
            raise

    def _drop_noise(self, problem: Problem, weight: float) -> None:
        problem.m = leaving_k_rows(problem, weight)
        self._outlier_share = self._publish_count(problem)

    def _publish_count(self, problem: Problem) -> float:
        """Set ``n_outliers_``, and return its share of the weight."""
        dropped = problem.m + problem.set_aside
        self.n_outliers_ = int(dropped) if dropped.is_integer() else dropped
        return dropped / (problem.data.total_weight + problem.set_aside)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **more: Any) -> Any:
        """Fit, then return each row's cluster, or -1 for an outlier."""
        return self.fit(X, y, sample_weight, **more).labels_

    def _threshold(self) -> float:
        """``threshold_`` with room for rounding. A model whose arrays were set by hand has none."""
        threshold = float(getattr(self, "threshold_", np.inf))
        return threshold * (1 + math.copysign(_ROUNDING, threshold))

    def _labels_in(self, sample: Problem) -> Any:
        """The labels of a sample of the training rows."""
        return np.asarray(self.labels_[sample.source_rows])

    def _new_data(self, X: Any, sample_weight: Any = None) -> Data:
        """Check rows given after the fit."""
        fitted = vars(self)
        is_matrix = (type(X) is np.ndarray or issparse(X)) and X.ndim == 2
        plain = is_matrix and "feature_names_in_" not in fitted
        if plain and X.shape[1] == fitted.get("n_features_in_"):  # the checks below are slow
            return as_data(X, sample_weight, sparse=self._takes_sparse)
        check_is_fitted(self)
        return new_data(self, X, sample_weight, self._takes_sparse)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags
