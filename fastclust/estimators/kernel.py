"""Kernel k-means with outliers."""

from typing import Any, ClassVar, Self

import numpy as np

from fastclust.data import Data, InMemory, as_matrix
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.estimators.base import Clusterer
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.matrices import in_memory, placeless
from fastclust.estimators.starts import as_start
from fastclust.solvers.kernel import solver as solver
from fastclust.solvers.kernel.feature_map import Kernel, choose_landmarks, coordinates
from fastclust.solvers.lloyd import lloyd
from fastclust.solvers.search.solver import search
from fastclust.support import parameters
from fastclust.support.limits import check_memory, check_work
from fastclust_kernels.arrays import F64, Floats

_EXACT_ROWS, _LANDMARKS = 2048, 512
_NARROW_FROM = 2**25
"""Coordinates, beyond which those of an RBF kernel, which lie within ±1, are kept in float32."""


class KernelKMeans(CenterClusterer):
    """k-means in the feature space of a kernel, without the rows that fit worst.

    Parameters
    ----------
    n_clusters : int, default=8
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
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
        "auto" is "spectral" for a kernel with a constant diagonal, such as "rbf", and otherwise
        the search of `KMeans`. An array gives each centre as a row, or each row's label (-1 for
        none).
    n_init : int, default=1
        Runs from "k-means++" or "random", or of the search, of which the best is kept.
    max_iter : int, default=300
    tol : float, default=1e-4
        As for `KMeans`, in the feature space.
    random_state : int, Generator or RandomState, optional
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_, inertia_, n_outliers_, threshold_, n_iter_
        As for `KMeans`, with distances in the feature space. Centres there are no rows, so there
        is no ``cluster_centers_``.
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

    def _kernel(self) -> Kernel:
        names = ["rbf", "polynomial", "poly", "linear", "precomputed"]
        name = parameters.choice("kernel", self.kernel, names)
        degree = parameters.whole("degree", self.degree, 1, 100)
        coef0 = parameters.number("coef0", self.coef0)
        return Kernel(
            "polynomial" if name == "poly" else name, self.gamma_, degree, coef0, self._own
        )

    def _landmark_count(self, n: int, k: int) -> int:
        if isinstance(self.n_landmarks, str):
            parameters.choice("n_landmarks", self.n_landmarks, ["auto"])
            most = n if n <= _EXACT_ROWS else min(n, max(_LANDMARKS, 2 * k))
        else:
            most = min(n, parameters.whole("n_landmarks", self.n_landmarks))
        self._narrow = self.kernel == "rbf" and n * most > _NARROW_FROM
        if self.kernel != "linear":
            what = f"{most:,} landmarks for {n:,} rows"
            way_out = "Lower n_landmarks, which by default is at least twice n_clusters."
            check_memory((4 if self._narrow else 8) * n * most + 48.0 * most**2, what, way_out)
            check_work(float(n) * most**2, what, way_out)
        return most

    def _span(self, problem: Problem, X: Floats, most: int, rng: np.random.Generator) -> None:
        rows, _ = solver.sample(problem.data, max(_EXACT_ROWS, most), rng)
        junk = solver.junk_share(problem, len(rows)) if most < len(rows) else 0.0
        if self.kernel == "precomputed":
            K, precision = X[np.ix_(rows, rows)].astype(np.float64), float(np.finfo(X.dtype).eps)
            if not np.allclose(K, K.T, rtol=1e-4, atol=1e-4 * np.median(np.abs(K.diagonal()))):
                raise ValueError("The kernel matrix X is not symmetric.")
        else:
            with np.errstate(over="ignore"):
                rows = rows[self._kernel().diagonal(X[rows]) < 1e300]
            if not len(rows):
                raise ValueError("The kernel overflows. Lower gamma or degree, or rescale X.")
            K, precision = self._kernel().table(X[rows], X[rows]), 0.0
        chosen, self._basis = choose_landmarks(K, most, junk, precision)
        self.landmark_indices_ = rows[chosen]
        self._landmarks = rows[chosen] if self.kernel == "precomputed" else X[rows[chosen]]

    def _coordinates(self, X: Floats) -> Floats:
        if self.kernel == "linear":
            return X
        if self._basis.shape != (len(self._landmarks),) * 2:
            raise ValueError("The fitted basis does not match the landmarks.")
        dtype = np.dtype(np.float32 if self._narrow else np.float64)
        size = len(X) * len(self._basis) * dtype.itemsize
        check_memory(size, "The rows' coordinates in the feature space", "Pass fewer at a time.")
        return coordinates(X, self._kernel(), self._landmarks, self._basis, dtype)

    def _given_start(self, problem: Problem) -> F64:
        (n, k), d = (problem.data.shape[0], problem.k), self.n_features_in_
        if np.ndim(self.init) != 1:
            rows = as_matrix(self.init, "init")
            if rows.shape != (k, d):
                raise ValueError(f"init has shape {rows.shape}, not {(k, d)} or {(n,)}.")
            return self._coordinates(rows).astype(np.float64)
        labels = np.asarray(self.init)
        if (
            labels.shape != (n,)
            or labels.dtype.kind not in "iu"
            or not np.isin(labels, range(-1, k)).all()
        ):
            raise ValueError(f"init as labels needs {n} integers from -1 to {k - 1}.")
        rows_in_order = np.arange(n)
        weights = problem.data.whole().weights_at(rows_in_order)
        return solver.Labelled(rows_in_order, weights, labels.astype(np.int32)).means(problem)

    def _embed(
        self, problem: Problem, X: Floats, init: str, rng: np.random.Generator
    ) -> tuple[Problem, solver.Labelled | None]:
        """Fit the kernel and its landmarks. Return the problem there, and any spectral start."""
        self.gamma_, self._own = 1.0, 0.0
        name = self._kernel().name
        gamma = (
            self.gamma
            if self.gamma is None
            else parameters.number("gamma", self.gamma, strict=True)
        )
        if name == "precomputed":
            self.n_features_in_ = len(X)
            self._own = float(X[0, 0]) * np.allclose(X.diagonal(), X[0, 0], rtol=1e-6, atol=0)
        most, start = self._landmark_count(len(X), problem.k), None
        if init == "spectral" or (init == "auto" and (name == "rbf" or self._own > 0)):
            start = solver.spectral_start(problem, X, name == "precomputed", rng)
        if name == "rbf" and start:
            self.gamma_ = gamma or solver.fitted_gamma(X, start, rng)
        elif name in ("rbf", "polynomial"):
            self.gamma_ = gamma or solver.plain_gamma(problem, X, name, rng)
        if name == "linear":
            self.landmark_indices_ = self._landmarks = np.empty(0, np.int64)
            self._basis = np.empty((0, 0))
            return problem.replace(data=InMemory(X, problem.data.weights)), start
        self._span(problem, X, most, rng)
        data = InMemory(self._coordinates(X), problem.data.weights)
        return solver.InSpan(data, problem.k, problem.m, report=problem.report), start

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
            init = "array"
            if isinstance(self.init, str):
                init = parameters.choice(
                    "init", self.init, ["auto", "spectral", "k-means++", "random"]
                )
            runs = range(parameters.whole("n_init", self.n_init, 1, 10**6))
            max_iter = parameters.whole("max_iter", self.max_iter)
            tol = parameters.number("tol", self.tol)
            rows = as_matrix(X, "X") if self.kernel == "precomputed" else in_memory(problem.data)
            problem, start = self._embed(problem, rows, init, rng)
            if start or init == "array":
                centers = start.means(problem) if start else self._given_start(problem)
                best = descend(problem, centers, max_iter, tol)
            else:
                solutions = (
                    search(problem, rng, max_iter=max_iter, tol=tol)
                    if init == "auto"
                    else lloyd(problem, rng, as_start(init), max_iter, tol)
                    for _ in runs
                )
                best = min(solutions, key=lambda solution: solution.cost)
            self._means, self.n_iter_ = best.centers, best.n_iter
            self._publish(problem, best)
        return self

    def _centers(self) -> F64:
        return np.array(self._means, dtype=np.float64, order="C")

    def _against(self, data: Data) -> tuple[Problem, Any]:
        mapped, centers = self._coordinates(in_memory(data)), self._centers()
        if centers.shape[1:] != mapped.shape[1:]:
            raise ValueError("The kernel has changed since the fit. Fit again.")
        return Problem(InMemory(mapped, data.weights), len(centers)), centers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
