"""Kernel k-means with outliers."""

import math
import weakref
from typing import Any, ClassVar, Self

import numpy as np

from fastclust.data import Data, InMemory, as_matrix
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.base import Clusterer
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.matrices import in_memory, placeless
from fastclust.estimators.starts import as_start
from fastclust.metrics.kernel_functions import KernelFunction
from fastclust.outliers.density import noise_weight
from fastclust.solvers.kernel.feature_map import FeatureMap
from fastclust.solvers.kernel.labelled import Labelled
from fastclust.solvers.kernel.shortcut import Shortcut
from fastclust.solvers.kernel.solver import KernelOptions, kernel_k_means
from fastclust.support import parameters
from fastclust.thresholds.centers import threshold_for_new_rows
from fastclust_kernels.arrays import F64, Floats

_SHORTCUTS: weakref.WeakKeyDictionary[Any, tuple[Any, Any, Shortcut]] = weakref.WeakKeyDictionary()
"""Each model's shortcut, after the kernel and the centres that it was made for. They stay outside
the estimators, so that predicting enlarges no pickle."""


class KernelKMeans(CenterClusterer):
    """k-means in the feature space of a kernel, without the rows that fit worst.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1. "auto" counts
        the noise by density, as `SpectralClustering` does.
    kernel : {"rbf", "polynomial", "linear", "precomputed"}, default="rbf"
        ``exp(-gamma |x - y|²)``, ``(gamma x·y + coef0) ** degree``, ``x·y``, or ``X`` itself.
        "poly" is short for "polynomial". After a precomputed fit, new rows are given by their
        values against the training rows.
    gamma : float, optional
        By default it follows the data. With "rbf" and a spectral start, it is a wide kernel
        that still holds the start's clusters together.
    degree : int, default=3
    coef0 : float, default=1.0
    n_landmarks : int or "auto", default="auto"
        The most rows whose span holds the centres. "auto" takes all of up to 2,048 rows, which
        is the exact method, and otherwise 512 or twice ``n_clusters``.
    init : {"auto", "spectral", "k-means++", "random"} or array, default="auto"
        "auto" is "spectral" for a kernel with a constant diagonal, such as "rbf". It is the
        search of `KMeans` for other kernels, and for rows without near neighbours, such as
        embeddings. An array gives each centre as a row, or each row's label (-1 for
        none).
    n_init : int, default=1
        Runs from "k-means++" or "random", or of the search, of which the best is kept.
    max_iter : int, default=300
    tol : float, default=1e-4
        As for `KMeans`, in the feature space. With 16 or more columns, the exact method for
        "rbf" goes on from labels, or from the search, until no row moves.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_, inertia_, n_outliers_, threshold_, n_iter_
        As for `KMeans`, with distances in the feature space. Its centres cannot be written as
        rows, so there is no ``cluster_centers_``.
    gamma_ : float
        The coefficient that was used; 1 for the kernels that have none.
    landmark_indices_ : ndarray of shape (n_landmarks,)
        The rows that span the centres. Empty for "linear".

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [20.0], [21.0], [22.0], [999.0]]
    >>> labels = KernelKMeans(2, n_outliers=1, random_state=0).fit_predict(X)
    >>> len(set(labels[:3])), len(set(labels[:6])), int(labels[6])
    (1, 2, -1)
    """

    _judges_by_density: ClassVar[bool] = True
    _stored: ClassVar[tuple[str, ...]] = (
        *Clusterer._stored, "gamma_", "_own", "_landmarks", "_basis", "_narrow", "_means",
    )  # fmt: skip

    _needs_all_rows = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_landmarks: int | str = "auto",
        init: Any = "auto",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def _problem(self, X: Any, sample_weight: Any) -> Problem:
        if self.kernel == "precomputed":
            X = placeless(as_matrix(X, "X"), self.n_outliers)
        return super()._problem(X, sample_weight)

    def _kernel(self) -> KernelFunction:
        names = ["rbf", "polynomial", "poly", "linear", "precomputed"]
        name = parameters.choice("kernel", self.kernel, names)
        return KernelFunction(
            "polynomial" if name == "poly" else name,
            degree=parameters.whole("degree", self.degree, 1, 100),
            coef0=parameters.number("coef0", self.coef0),
        )

    def _init(self, problem: Problem) -> Any:
        (n, k), d = (problem.data.shape[0], problem.k), self.n_features_in_
        if isinstance(self.init, str):
            name = parameters.choice("init", self.init, ["auto", "spectral", "k-means++", "random"])
            return name if name in ("auto", "spectral") else as_start(name)
        if np.ndim(self.init) != 1:
            rows = as_matrix(self.init, "init")
            if rows.shape != (k, d):
                raise ValueError(f"init has shape {rows.shape}, not {(k, d)} or {(n,)}.")
            return rows
        labels = np.asarray(self.init)
        if (
            labels.shape != (n,)
            or labels.dtype.kind not in "iu"
            or not np.isin(labels, range(-1, k)).all()
        ):
            raise ValueError(f"init as labels needs {n} integers from -1 to {k - 1}.")
        return Labelled(np.arange(n), problem.data.row_weights, labels.astype(np.int32))

    def _options(self, problem: Problem) -> KernelOptions:
        gamma = landmarks = None
        if self.gamma is not None:
            gamma = parameters.number("gamma", self.gamma, strict=True)
        if isinstance(self.n_landmarks, str):
            parameters.choice("n_landmarks", self.n_landmarks, ["auto"])
        else:
            landmarks = parameters.whole("n_landmarks", self.n_landmarks)
        return KernelOptions(
            gamma,
            landmarks,
            self._init(problem),
            parameters.whole("n_init", self.n_init, 1, 10**6),
            parameters.whole("max_iter", self.max_iter),
            parameters.number("tol", self.tol),
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters and the outliers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
            The rows, or a symmetric, positive semi-definite kernel matrix.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Weights act like repeated rows, so outliers are counted in weight.
        """
        with self._fitting(X, sample_weight, y) as (problem, rng):
            rows = as_matrix(X, "X") if self.kernel == "precomputed" else in_memory(problem.data)
            self.n_features_in_ = rows.shape[1]
            given, options = self._kernel(), self._options(problem)
            if parameters.is_auto(self.n_outliers):
                weights = problem.data.row_weights
                self._drop_noise(problem, noise_weight(rows, weights, problem.k, problem.report))
            best = kernel_k_means(problem, rows, given, options, rng)
            kernel, self._landmarks, self._basis, self._narrow = best.feature_map
            self.gamma_, self._own = kernel.gamma, kernel.own
            self.landmark_indices_ = best.landmark_rows
            self._means, self.n_iter_ = best.centers, best.n_iter
            self._publish(best.problem, best)
        return self

    def _for_new_rows(self, problem: Problem, solution: Solution) -> float:
        """A bounded kernel puts all remote rows at one distance. No lift may let those in."""
        if not self._wants_outliers:
            return solution.cut.threshold
        means = self._as_means(solution)
        threshold = threshold_for_new_rows(problem, solution, means, len(self._landmarks))
        if own := 1.0 if self.kernel == "rbf" else self._own:
            remote = math.sqrt(own + np.square(solution.centers).sum(axis=1).min())
            threshold = min(threshold, max(solution.cut.threshold, remote * (1 - 1e-6)))
        return threshold

    def _complete_given_centers(self) -> None:
        raise TypeError(
            "KernelKMeans cannot be built from rows as centres, since its centres lie in the "
            "kernel's feature space. Use save and load instead."
        )

    def _feature_map(self) -> FeatureMap:
        kernel = self._kernel()._replace(gamma=self.gamma_, own=self._own)
        return FeatureMap(kernel, self._landmarks, self._basis, self._narrow)

    def _shortcut(self) -> Shortcut | None:
        feature_map = self._feature_map()
        if feature_map.kernel.name in ("linear", "precomputed") or np.ndim(self._landmarks) != 2:
            return None
        known = _SHORTCUTS.get(self)
        if not (known and known[0] == feature_map.kernel and known[1] is self._means):
            shortcut = Shortcut(feature_map, np.asarray(self._means, np.float64))
            known = _SHORTCUTS[self] = feature_map.kernel, self._means, shortcut
        return known[2]

    def _centers(self) -> F64:
        shortcut = self._shortcut()
        return shortcut.centers if shortcut else np.array(self._means, np.float64, order="C")

    def _against(self, data: Data) -> tuple[Problem, Any]:
        rows, centers = in_memory(data), self._centers()
        if shortcut := self._shortcut():
            mapped: Floats = shortcut.coordinates(rows, self._threshold())
        else:
            mapped = self._feature_map().coordinates(rows)
        if centers.shape[1:] != mapped.shape[1:]:
            raise ValueError("The kernel has changed since the fit. Fit again.")
        return Problem(InMemory(mapped, data.weights), len(centers)), centers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
