"""Spectral clustering with outliers."""

import weakref
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import KERNEL_PARAMS
from sklearn.utils.validation import check_is_fitted, validate_data

from fastclust.data.repeats import left_out
from fastclust.data.sparse import as_csr
from fastclust.engine.problem import Problem
from fastclust.estimators.base import Clusterer
from fastclust.estimators.matrices import as_pairwise, in_memory, placeless
from fastclust.outliers.density import find_noise
from fastclust.solvers.spectral import affinity, precomputed
from fastclust.solvers.spectral.affinity import Recipe
from fastclust.solvers.spectral.eigengap import ROUGH_TOL
from fastclust.solvers.spectral.neighbours import TREE_COLUMNS
from fastclust.solvers.spectral.normalised_cuts import CutOptions
from fastclust.solvers.spectral.reference import Reference
from fastclust.solvers.spectral.solver import Clustering, cluster_rows, survey_for
from fastclust.solvers.spectral.survey import Sparsities, Survey
from fastclust.support import notices, parameters
from fastclust.support.limits import check_memory, check_work
from fastclust.thresholds.lifting import HeldOut, lifted
from fastclust_kernels.arrays import F64, I32, Floats

_PRECOMPUTED = ("precomputed", "precomputed_nearest_neighbors")
_SPARSE = ("auto", "nearest_neighbors", *_PRECOMPUTED)
_PLAIN_NEIGHBOURS = 10
_BYTES_PER_EDGE, _BYTES_PER_PAIR, _BYTES_PER_COORDINATE = 130, 64, 140
_REFERENCES: weakref.WeakKeyDictionary[Any, Reference] = weakref.WeakKeyDictionary()
"""Search indexes stay outside the estimators, so that predicting enlarges no pickle."""


class SpectralClustering(Clusterer):
    """Cut a graph of the rows where it is weakest, without the sparsest rows.

    It finds clusters of any shape that are parted by thinner regions.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        The number of clusters. "auto" finds it from the gaps between the graph's eigenvalues, and
        gives 1 for data without clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out before the cut and label -1.
        "auto" leaves out the rows that are far sparser than the cluster beside them.
    affinity : str or callable, default="auto"
        - "auto": the best, by eigengap, of three neighbour graphs scaled to the local density.
          If ``gamma`` is given, it means "rbf".
        - "nearest_neighbors": the unweighted neighbour graph.
        - "precomputed": ``X`` is a dense or sparse matrix of affinities, none negative.
        - "precomputed_nearest_neighbors": ``X`` is a dense or sparse matrix of distances.
        - "rbf", another of scikit-learn's pairwise kernels, or a function of two rows. These
          need memory for all pairs of rows.
    n_neighbors : int, optional
        Neighbours of each row, itself included: 25 for "auto", and otherwise 10.
    gamma : float, optional
        The kernel's coefficient. For "rbf" the default follows the spacing of the rows.
    degree, coef0, kernel_params
        For the other kernels, as in scikit-learn.
    n_components : int, optional
        The number of eigenvectors, by default ``n_clusters``.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
        How the eigenvectors become labels.
    n_init : int, default=1
        Runs of the k-means search, each of which already tries many sets of centres.
    eigen_tol : float or "auto", default="auto"
        The error allowed in the eigenvalues, as a share of the first unused one. "auto" is 1e-4,
        or 1e-2 with ``n_clusters="auto"``.
    eigen_solver, n_jobs
        Accepted for scikit-learn's sake. There is one solver, and it uses Numba's threads.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for an outlier.
    n_clusters_ : int
        The number of clusters that were found.
    affinity_matrix_ : sparse array or ndarray of shape (n_samples, n_samples)
        The graph that was cut; dense for a kernel. Outliers and repeats of a row have no edges.
    n_connected_components_ : int
        The components of that graph. If there are more than clusters, none is split.
    n_outliers_ : int
        The count, or the weight, that was left out.
    threshold_ : float
        Minus the `score_samples` of the sparsest kept row, or more if many rows would exceed that
        without themselves as neighbours; infinite with ``n_outliers=0``.

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [20.0], [21.0], [22.0], [999.0]]
    >>> labels = SpectralClustering(2, n_outliers=1, random_state=0).fit_predict(X)
    >>> len(set(labels[:3])), len(set(labels[:6])), int(labels[6])
    (1, 2, -1)
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + 9 * np.eye(3, 2).repeat(100, axis=0)
    >>> model = SpectralClustering("auto", n_outliers="auto").fit(np.vstack([X, [[99, 99]]]))
    >>> model.n_clusters_, model.n_outliers_
    (3, 1)
    """

    _stored: ClassVar[tuple[str, ...]] = (*Clusterer._stored, "_rows", "_weights", "_row_labels")
    _stored_if_set = ("_sparse_rows", "_units", "n_clusters_")
    _judges_by_density: ClassVar[bool] = True
    _rows: Floats
    _sparse_rows: tuple[Any, ...] | None
    """The arrays of a CSR matrix, which then takes the place of ``_rows``."""
    _units: F64 | None = None
    """After ``n_outliers="auto"``, the unit of sparsity near each of those rows."""

    _takes_sparse = True
    _needs_all_rows = True

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        n_outliers: float | str = 0,
        affinity: Any = "auto",
        n_neighbors: int | None = None,
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_components: int | None = None,
        assign_labels: str = "kmeans",
        n_init: int = 1,
        eigen_tol: float | str = "auto",
        eigen_solver: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.assign_labels = assign_labels
        self.n_init = n_init
        self.eigen_tol = eigen_tol
        self.eigen_solver = eigen_solver
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _finds_k(self) -> bool:
        return parameters.is_auto(self.n_clusters)

    def _cluster_count(self) -> int:
        return 1 if self._finds_k else super()._cluster_count()

    def _affinity(self) -> Any:
        if callable(self.affinity):
            return self.affinity
        name = parameters.choice("affinity", self.affinity, [*_SPARSE, *KERNEL_PARAMS])
        return "rbf" if name == "auto" and self.gamma is not None else name

    def _n_neighbors(self) -> int:
        if self.n_neighbors is not None:
            return parameters.whole("n_neighbors", self.n_neighbors, 2)
        return affinity.TUNED_NEIGHBOURS if self.affinity == "auto" else _PLAIN_NEIGHBOURS

    def _options(self, problem: Problem) -> CutOptions:
        if self.eigen_solver is not None:
            parameters.choice("eigen_solver", self.eigen_solver, ["arpack", "lobpcg", "amg"])
        options, n = CutOptions(report=problem.report), problem.data.shape[0]
        if self._finds_k:
            if self.n_components is not None:
                raise ValueError('n_clusters="auto" chooses the eigenvectors. Unset n_components.')
            options = options._replace(tol=ROUGH_TOL)
        if self.eigen_tol != "auto":
            tol = parameters.number("eigen_tol", self.eigen_tol)
            options = options._replace(tol=max(tol, 1e-10))
        name = "n_clusters"
        if self.n_components is not None:
            name = "n_components"
            options = options._replace(n_components=parameters.whole(name, self.n_components, 1, n))
        width = options.n_components or problem.k
        what, way_out = f"{name}={width:,} on {n:,} rows", f"Lower {name}, or use KMeans."
        check_memory(_BYTES_PER_COORDINATE * n * (width + 3), what, way_out)
        check_work(300.0 * n * width**2, what, way_out)
        methods = ["kmeans", "discretize", "cluster_qr"]
        method = parameters.choice("assign_labels", self.assign_labels, methods)
        if method != "kmeans" and width != problem.k:
            raise ValueError(f"assign_labels={method!r} needs n_components=n_clusters.")
        runs = parameters.whole("n_init", self.n_init, 1, 10**6)
        return options._replace(assign_labels=method, n_init=runs)

    def _recipe(self, n: int) -> Recipe:
        name, count = self._affinity(), self._n_neighbors()
        if name not in _SPARSE:
            what = f"affinity={name!r} on {n:,} rows"
            way_out = "The default affinity, without gamma, needs memory linear in the rows."
            check_memory(_BYTES_PER_PAIR * n * n, what, way_out)
            gamma, settings = self.gamma, dict(self.kernel_params or {})
            if gamma is not None:
                gamma = parameters.number("gamma", gamma, strict=True)
            if not callable(name):
                settings |= {"gamma": gamma or 1.0, "degree": self.degree, "coef0": self.coef0}
            return affinity.complete(name, gamma, settings)
        what = f"n_neighbors={count:,} on {n:,} rows"
        check_memory(_BYTES_PER_EDGE * n * min(n, count), what, "Lower n_neighbors, or sample X.")
        return affinity.tuned(count) if name == "auto" else affinity.plain(count)

    def _problem(self, X: Any, sample_weight: Any) -> Problem:
        if self._affinity() in _PRECOMPUTED:
            X = placeless(as_pairwise(X), self.n_outliers)
        return super()._problem(X, sample_weight)

    def _ties(self, X: Any) -> precomputed.Ties:
        if self.affinity == "precomputed":
            return precomputed.from_affinities(X, self._weights)
        return precomputed.from_distances(X, self._n_neighbors(), self._weights)

    def _held_out(self, X: Any, ties: precomputed.Ties, problem: Problem) -> F64:
        """The training rows' sparsities without their ties to themselves, if those are needed."""
        if not self._wants_outliers:
            return ties.sparsity
        leaving = left_out(self._weights, problem.data.counts_rows)
        if self.affinity == "precomputed":
            return precomputed.held_out_by_affinities(ties, self._weights, leaving)
        return precomputed.held_out_by_distances(X, self._n_neighbors(), self._weights, leaving)

    def _cluster_rows(
        self, problem: Problem, k: int | None, options: CutOptions, rng: np.random.Generator
    ) -> tuple[Clustering, Reference, Sparsities]:
        (n, d), weights = problem.data.shape, self._weights
        recipe, rows = self._recipe(n), in_memory(problem.data)
        if d > TREE_COLUMNS:
            work = float(n) * n * max(problem.data.row_entries, TREE_COLUMNS)
            check_work(work, f"The neighbours of {n:,} rows", "Fit a sample.")
        if not parameters.is_auto(self.n_outliers):
            survey = survey_for(rows, weights, k, problem.m, recipe, options)
            return cluster_rows(survey, k, problem.m, recipe, options, rng)
        count = max(recipe.n_neighbors, affinity.TUNED_NEIGHBOURS)
        noise = find_noise(Survey.of(rows, weights, count, problem.report), k, problem.report)
        self._drop_noise(problem, noise.weight)
        # The noise was judged on the default cut, which need not be made again.
        usual = (self._affinity(), self._n_neighbors()) == ("auto", affinity.TUNED_NEIGHBOURS)
        whole = noise.groups if k is None and usual and options == noise.options else None
        units = noise.units if noise.needs_units else None
        return cluster_rows(noise.survey, k, problem.m, recipe, options, rng, units, whole)

    def _solve(
        self, X: Any, problem: Problem, rng: np.random.Generator
    ) -> tuple[Clustering, Sparsities]:
        """Call the solver, and keep what ``predict`` needs."""
        options, n = self._options(problem), problem.data.shape[0]
        k = None if self._finds_k else problem.k
        self._weights = np.array(problem.data.row_weights)
        self._rows, self._sparse_rows, self._units = np.empty((0, 0)), None, None
        if self._affinity() in _PRECOMPUTED:
            matrix = as_pairwise(X)
            self.n_features_in_, ties = n, self._ties(matrix)
            found, self._row_labels = precomputed.cluster_ties(
                ties, self._weights, k, problem.m, options, rng
            )
            return found, Sparsities(ties.sparsity, self._held_out(matrix, ties, problem))
        found, reference, scores = self._cluster_rows(problem, k, options, rng)
        self._weights, self._row_labels, rows = reference.weights, reference.labels, reference.X
        self._units = reference.units
        if sparse.issparse(rows):
            self._sparse_rows = rows.data, rows.indices, rows.indptr
        else:
            self._rows = rows
        return found, scores

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters and the outliers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
            The rows, dense or sparse, or a precomputed matrix, which is made symmetric.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Weights act like repeated rows, so outliers are counted in weight.
        """
        with self._fitting(X, sample_weight, y) as (problem, rng):
            _REFERENCES.pop(self, None)
            found, scores = self._solve(X, problem, rng)
            self.labels_, self.threshold_, graph, self.n_connected_components_ = found
            if self._wants_outliers:
                self._set_threshold(problem, scores)
            self.affinity_matrix_ = graph if self._affinity() in _SPARSE else graph.toarray()
            self.n_clusters_ = len(np.unique(self.labels_[self.labels_ >= 0]))
            if not self._finds_k:
                self._warn(problem.k)
        return self

    def _set_threshold(self, problem: Problem, scores: Sparsities) -> None:
        """Make ``threshold_`` finite, and allow for each training row being its own neighbour."""
        weights = problem.data.row_weights
        if not problem.m:
            self.threshold_ = float(scores.fitted[weights > 0].max())
            self.labels_[scores.fitted > self.threshold_] = -1  # only rows without weight
        rows = HeldOut(scores.held_out, weights, self.labels_ >= 0)
        self.threshold_ = lifted(problem, self.threshold_, rows, doubt=0.0)  # no centres

    def _warn(self, k: int) -> None:
        if (found := self.n_clusters_) < k:
            message = (
                f"Only {found} of the n_clusters={k} clusters have rows, because there are no "
                "more distinct rows to keep, or the graph does not tell them apart."
            )
            notices.warn(message, ConvergenceWarning, stacklevel=3)
        elif self.n_connected_components_ > k > 1:
            message = (
                f"The graph falls into {self.n_connected_components_} parts with no edge between "
                f"them, so some share one of the n_clusters={k} labels. Raise n_clusters, "
                "n_outliers or n_neighbors."
            )
            notices.warn(message, UserWarning, stacklevel=3)

    def _check_stored(self, n: int) -> None:
        stored = self._weights, self._row_labels, self._units
        if any(values is not None and values.shape != (n,) for values in stored):
            raise ValueError(f"The fitted weights and labels are not those of {n} rows.")

    def _reference(self) -> Reference:
        if self not in _REFERENCES:
            rows: Any = self._rows
            if self._sparse_rows is not None:
                shape = len(self._weights), self.n_features_in_
                rows = as_csr(sparse.csr_array(tuple(self._sparse_rows), shape))
            self._check_stored(rows.shape[0])
            _REFERENCES[self] = Reference(rows, self._weights, self._row_labels, self._units)
        return _REFERENCES[self]

    def _new_ties(self, X: Any) -> precomputed.Ties:
        check_is_fitted(self)
        matrix = as_pairwise(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        self._check_stored(matrix.shape[1])
        return self._ties(matrix)

    def predict(self, X: Any) -> I32:
        """Return the cluster of each row's nearest kept training row, or -1 beyond the threshold.

        After a precomputed fit, ``X`` holds the new rows' values against the training rows, and
        the kept rows that are most strongly tied to a row vote for it. With no tie it gets -1.
        """
        if self._affinity() in _PRECOMPUTED:
            return precomputed.labels_at(self._new_ties(X), self._row_labels, self._threshold())
        rows = in_memory(self._new_data(X))
        return self._reference().labels_at(rows, self._threshold())

    def score_samples(self, X: Any) -> F64:
        """Return minus the mean distance to the 11 nearest training rows: lower is more outlying.

        After ``n_outliers="auto"`` it may be scaled up near the denser clusters, so that one
        threshold serves for all. For ``affinity="precomputed"`` it is minus
        the inverse of a row's total affinity.
        """
        if self._affinity() in _PRECOMPUTED:
            return -self._new_ties(X).sparsity
        rows = in_memory(self._new_data(X))
        return -self._reference().sparsity(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given = self.affinity in _PRECOMPUTED
        tags.input_tags.pairwise = tags.input_tags.positive_only = given
        return tags
