"""What every estimator shares: turning arguments into a problem, and the frame of a fit."""

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastclust import parameters
from fastclust.data import Data, as_data, header_of
from fastclust.dropped import at_hand, warn_of_tight_group
from fastclust.estimators.callbacks import CallsBack
from fastclust.junk import junk_weight
from fastclust.limits import MAX_CLUSTERS, check_work
from fastclust.metrics import Metric, euclidean_for
from fastclust.problem import Problem
from fastclust.progress import reporting


class Clusterer(CallsBack, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Base of all estimators. A subclass's ``fit`` works inside ``_fitting``."""

    _count_parameter: ClassVar[str] = "n_clusters"
    _takes_sparse: ClassVar[bool] = False
    _needs_all_rows: ClassVar[bool] = False
    _stored: ClassVar[tuple[str, ...]] = ("n_outliers_", "threshold_", "_outlier_share")
    """The fitted attributes that prediction needs, besides the features' count and names."""

    n_outliers: Any
    random_state: Any
    verbose: Any

    def _power(self) -> int:
        return 2

    def _metric(self, data: Data) -> Metric:
        return euclidean_for(data)

    def _problem(self, X: Any, sample_weight: Any) -> Problem:
        """Check the data and the parameters that all estimators have."""
        name = self._count_parameter
        k = parameters.whole(name, getattr(self, name), 1, MAX_CLUSTERS)
        data = as_data(X, sample_weight, sparse=self._takes_sparse)
        if self._needs_all_rows:
            data.whole()  # refuses rows in blocks, before any is read
        n, d, total = data.shape[0], data.row_entries, data.total_weight
        if k > n:
            raise ValueError(f"{name}={k} is more than the number of rows, n_samples={n}.")
        asked = 0 if parameters.is_auto(self.n_outliers) else self.n_outliers  # see _fitting
        m = parameters.outlier_weight(asked, total, data.counts_rows)
        if m and data.counts_rows and k + m > total:
            raise ValueError(
                f"n_outliers={self.n_outliers} leaves {total - m:g} of {total:g} rows, "
                f"fewer than {name}={k}."
            )
        check_work(30.0 * n * k * (d + 8), f"{name}={k:,} on {n:,} rows", f"Lower {name}.")
        return Problem(data, k, m, self._power(), self._metric(data))

    @contextlib.contextmanager
    def _fitting(self, X: Any, sample_weight: Any) -> Iterator[tuple[Problem, np.random.Generator]]:
        """Give the problem and a generator. A fit that fails leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            rng = parameters.generator(self.random_state)
            verbose = self.verbose
            if not isinstance(verbose, bool | np.bool_):
                verbose = parameters.whole("verbose", verbose, 0)
            problem = self._problem(X, sample_weight)
            if type(X) is not np.ndarray or "feature_names_in_" in before:  # slow for tiny fits
                validate_data(self, header_of(X), skip_check_array=True)
            self.n_features_in_ = problem.data.shape[1]
            with (
                self._calling_back(X) as listener,
                reporting(bool(verbose), listener) as progress,
            ):
                problem.report, problem.data.watch = progress
                if parameters.is_auto(self.n_outliers):
                    problem.m = junk_weight(problem)
                self.n_outliers_ = int(problem.m) if problem.m.is_integer() else problem.m
                self._outlier_share = problem.m / problem.data.total_weight
                yield problem, rng
            if problem.m and getattr(self, "labels_", None) is not None:
                sample, n = at_hand(problem), problem.data.shape[0]
                labels = self.labels_ if sample is problem else self._labels_in(sample)
                warn_of_tight_group(sample, labels, n, self._count_parameter)
        except BaseException:
            self.__dict__ = before
            raise

    def _labels_in(self, sample: Problem) -> Any:
        """The labels of a sample of the training rows."""
        return np.asarray(self.labels_[sample.source_rows])

    def _new_data(self, X: Any, sample_weight: Any = None) -> Data:
        """Check rows given after the fit."""
        check_is_fitted(self)
        if hasattr(X, "columns"):  # a wrong name explains more than the faults that it causes
            validate_data(self, header_of(X), skip_check_array=True, reset=False)
            return as_data(X, sample_weight, sparse=self._takes_sparse)
        data = as_data(X, sample_weight, sparse=self._takes_sparse)
        validate_data(self, header_of(X), skip_check_array=True, reset=False)
        return data

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags
