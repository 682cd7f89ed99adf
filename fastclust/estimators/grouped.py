"""One k-means for each of many groups of rows."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from fastclust.data import header_of
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.groups import keys
from fastclust.solvers.groups.rows import Grouped, as_numbers
from fastclust.solvers.groups.solver import fit_groups, label_groups, outlier_weights
from fastclust.support import parameters
from fastclust.support.limits import MAX_CLUSTERS, check_memory, check_work
from fastclust.support.upgrade import UpgradedWhenUnpickled
from fastclust.support.work import scan_work, settled_threads
from fastclust.thresholds.centers import Means, threshold_for_new_rows
from fastclust.thresholds.lifting import finite_cut


def _checked(X: Any, groups: Any) -> Any:
    array = as_numbers(X)
    if array.ndim != (3 if groups is None else 2):
        raise ValueError(
            "X must be an array of groups x rows x columns, or else a matrix with groups=, a key "
            f"for each row. It has shape {array.shape}, {'without' if groups is None else 'with'} "
            "groups=."
        )
    if not array.size:
        raise ValueError(f"X needs at least one row and one column, but has shape {array.shape}.")
    if groups is not None and len(array) >= 2**31:
        raise ValueError(f"X has {len(array):,} rows, and the limit with groups= is {2**31 - 1:,}.")
    return array


def _lift(problem: Problem, solution: Solution) -> float:
    cut = finite_cut(solution.cut, problem.data, problem.assigning(solution.centers))
    return threshold_for_new_rows(problem, solution.replace(cut=cut), Means.of(solution))


class GroupedKMeans(UpgradedWhenUnpickled, BaseEstimator):  # type: ignore[misc]
    """One k-means for each group of rows, all in one call and on all cores.

    A group's result depends only on its own rows and on ``random_state``. One column is solved
    exactly, as in `KMeans`.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters in each group.
    n_outliers : int or float, default=0
        The count, or the share in [0, 1), of each group's rows to leave out and label -1. It never
        takes a group's last ``n_clusters`` rows.
    effort : float, default=1.0
        How long to search. At about 10, a group is searched as long as in a fit of `KMeans`.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.

    Attributes
    ----------
    groups_ : ndarray of shape (n_groups,)
        The keys, sorted if they can be. The groups of a three-dimensional ``X`` are 0, 1, 2, ...
    cluster_centers_ : ndarray of shape (n_groups, n_clusters, n_features)
        A group with fewer distinct rows than clusters has a centre for each, and then NaN.
    labels_ : ndarray of shape ``X.shape[:-1]``
        Each row's nearest centre in its group, or -1 for an outlier.
    inertia_ : ndarray of shape (n_groups,)
        The weighted sum of the kept rows' squared distances.
    n_outliers_ : ndarray of shape (n_groups,)
        The count, or the weight, that was left out.
    threshold_ : ndarray of shape (n_groups,)
        The distance beyond which `predict` gives -1, as in `KMeans`. It is infinite with
        ``n_outliers=0``.

    Examples
    --------
    >>> X = [[1.0], [50.0], [3.0], [9.0], [70.0]]
    >>> model = GroupedKMeans(2).fit(X, groups=["a", "b", "a", "a", "b"])
    >>> model.cluster_centers_[:, :, 0]
    array([[ 2.,  9.],
           [50., 70.]])
    >>> model.predict([[8.0], [8.0], [8.0]], groups=["a", "b", "c"])
    array([ 1,  0, -1], dtype=int32)
    """

    _stored: ClassVar[tuple[str, ...]] = ("groups_", "cluster_centers_", "threshold_")
    _stored_if_set: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        n_clusters: int = 8,
        n_outliers: float = 0,
        effort: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Find each group's centres and outliers.

        Parameters
        ----------
        X : array-like of shape (n_groups, n_rows, n_features) or (n_samples, n_features)
            It is never written to, and may have any strides.
        y : ignored
        sample_weight : array-like of shape ``X.shape[:-1]``, optional
            Weights act like repeated rows. The groups of a three-dimensional ``X`` may share one
            vector of shape (n_rows,).
        groups : array-like of shape (n_samples,), optional
            For a matrix, each row's key, of any hashable type. A group's rows need not be adjacent.
        """
        k = parameters.whole("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)
        effort = parameters.effort(self.effort)
        if isinstance(self.n_outliers, str):
            raise ValueError(f"n_outliers must be a count or a share, got {self.n_outliers!r}.")
        parameters.outlier_weight(self.n_outliers, 2.0**63, counts_rows=False)
        seed, array = (
            int(parameters.generator(self.random_state).integers(2**62)),
            _checked(X, groups),
        )
        with settled_threads():
            if groups is None:
                rows = Grouped(array, np.arange(len(array)))
            else:
                rows = Grouped(array, *keys.number_in_order(keys.as_keys(groups, len(array))))
            rows.weigh(sample_weight)
            count, d = len(rows.keys), array.shape[-1]
            what = f"n_clusters={k:,} for {count:,} groups"
            check_memory(8.0 * k * d * (count + 8), what, "Lower n_clusters.")
            scans = scan_work(float(rows.sizes @ np.minimum(rows.sizes, float(k))), 30 * effort, d)
            check_work(scans, f"{what}, at effort={effort:g},", "Lower them, or fit a sample.")
            outliers = outlier_weights(rows, self.n_outliers, k)
            fitted = fit_groups(rows, k, outliers, effort, seed, _lift if self.n_outliers else None)
        validate_data(self, array[0] if groups is None else header_of(X), skip_check_array=True)
        self.n_features_in_, self.groups_, self.cluster_centers_ = d, rows.keys, fitted.centers
        self.labels_, self.inertia_ = fitted.labels.reshape(array.shape[:-1]), fitted.costs.copy()
        self.n_outliers_ = outliers.astype(np.int64) if not (outliers % 1).any() else outliers
        self.threshold_ = fitted.thresholds.copy() if self.n_outliers else np.full(count, np.inf)
        return self

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Any:
        """Fit, then return ``labels_``."""
        return self.fit(X, y, sample_weight, groups=groups).labels_

    def _check_model(self) -> None:
        """Check that the fitted attributes fit together, since the kernels trust them."""
        shape, count = np.shape(self.cluster_centers_), len(self.groups_)
        sound = len(shape) == 3 and shape[::2] == (count, self.n_features_in_) and 0 not in shape
        if not (sound and np.shape(self.threshold_) == np.shape(self.groups_) == (count,)):
            raise ValueError(
                f"cluster_centers_ has shape {shape} and threshold_ {np.shape(self.threshold_)}, "
                f"but there are {count} groups and {self.n_features_in_} columns."
            )

    def _check_loaded(self) -> None:
        """A fuller check, of a model from a file."""
        self._check_model()
        centers = self.cluster_centers_
        absent: Any = np.isnan(centers).all(axis=2)
        in_place = not absent[:, 0].any() and (absent[:, 1:] >= absent[:, :-1]).all()
        if not (in_place and np.isfinite(centers[~absent]).all() and (self.threshold_ >= 0).all()):
            raise ValueError("its centres or thresholds are not numbers")
        if (keys.number_among(self.groups_, self.groups_) != np.arange(len(centers))).any():
            raise ValueError("its keys repeat or are out of order")

    def predict(self, X: Any, *, groups: Any = None) -> Any:
        """Return each row's nearest centre in its group.

        Parameters
        ----------
        X : array-like of shape (n_groups, n_rows, n_features) or (n_samples, n_features)
            In three dimensions, the groups are in the order of ``groups_``.
        groups : array-like of shape (n_samples,), optional
            For a matrix, each row's key.

        Returns
        -------
        ndarray of shape ``X.shape[:-1]``
            -1 for a row beyond its group's ``threshold_``, or whose key the fit did not see.
        """
        check_is_fitted(self)
        self._check_model()
        array = _checked(X, groups)
        if groups is not None and hasattr(header_of(X), "columns") | hasattr(
            self, "feature_names_in_"
        ):
            validate_data(self, header_of(X), skip_check_array=True, reset=False)
        if array.shape[-1] != self.n_features_in_:
            raise ValueError(
                f"X has {array.shape[-1]} columns, but the fit had {self.n_features_in_}."
            )
        if groups is None and len(array) != len(self.groups_):
            raise ValueError(f"X has {len(array)} groups, but the fit had {len(self.groups_)}.")
        with settled_threads():
            numbers = None
            if groups is not None:
                numbers = keys.number_among(keys.as_keys(groups, len(array)), self.groups_)
            rows = Grouped(array, self.groups_, numbers)
            thresholds = np.ascontiguousarray(self.threshold_, np.float64)
            labels = label_groups(rows, np.asarray(self.cluster_centers_), thresholds)
        return labels.reshape(array.shape[:-1])
