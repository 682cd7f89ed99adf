"""Mini-batch k-means with outliers."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from fastclust.engine.coreset import coreset_size
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import Solution
from fastclust.estimators.means import MeansClusterer
from fastclust.estimators.starts import as_start, count_runs, is_array
from fastclust.solvers.minibatch import Seeding, Stopping, Stream, begin, extend, minibatch, primed
from fastclust.support import parameters


class MiniBatchKMeans(MeansClusterer):
    """k-means from small random batches, or from a stream through ``partial_fit``.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1. In ``partial_fit``
        it applies to each batch.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine" the centres have unit length, and every distance and cost is 1 - cosine.
        A row of zeros has no direction: it is the first outlier, or else an error.
    init : {"k-means++", "random"}, callable or array, default="k-means++"
        The first centres. Unless it is an array, they are first improved on a sample.
    max_iter : int, default=100
        The most rows to draw, in multiples of the number of rows.
    batch_size : int, default=1024
    verbose : bool, default=False
        Show progress on standard error.
    compute_labels : bool, default=True
        Whether to set ``labels_``.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    tol : float, default=0.0
        Stop once a step's squared shifts add up to this share of the variance within clusters.
    max_no_improvement : int or None, default=10
        Stop after this many batches in a row that do not clearly lower the smoothed cost.
    init_size : int, optional
        About how many rows to seed from. The default is 64 for each cluster and at least 4,096.
    n_init : int or "auto", default="auto"
        Seedings, of which the best is used. "auto" is 3 for a random or callable ``init``.
    reassignment_ratio : float, default=0.01
        A centre with less than this share of the heaviest one's weight is offered a new place,
        and takes it if that lowers the cost. With 0, centres only ever follow their own rows.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre, or -1 for an outlier.
    inertia_ : float
        The exact cost of all kept rows.
    n_outliers_ : int
        The count, or the weight, that was left out.
    threshold_ : float
        The distance of the farthest kept row; infinite with ``n_outliers=0``.
    n_iter_ : int
        The rows that ``fit`` drew, in multiples of the number of rows, rounded up.
    n_steps_ : int
        The batches taken in.

    Examples
    --------
    >>> model = MiniBatchKMeans(1, random_state=0).partial_fit([[0.0], [2.0]])
    >>> model.partial_fit([[7.0]]).cluster_centers_
    array([[3.]])
    """

    _stored: ClassVar[tuple[str, ...]] = (*MeansClusterer._stored, "_counts", "n_steps_")

    _restarts_on_samples = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        metric: str = "euclidean",
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = False,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.metric = metric
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio

    def _seeding(self, k: int) -> Seeding:
        size = coreset_size(k)
        if self.init_size is not None:
            size = max(3 * k, 32, parameters.whole("init_size", self.init_size))
        runs = count_runs(self.n_init, self.init, 3)
        return Seeding(as_start(self.init), runs, size, not is_array(self.init))

    def _stopping(self) -> Stopping:
        patience = self.max_no_improvement
        return Stopping(
            parameters.whole("max_iter", self.max_iter, 1, 10**6),
            parameters.number("tol", self.tol),
            math.inf if patience is None else parameters.whole("max_no_improvement", patience, 0),
        )

    def _ratio(self) -> float:
        return parameters.number("reassignment_ratio", self.reassignment_ratio)

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        parameters.flag("compute_labels", self.compute_labels)
        size = parameters.whole("batch_size", self.batch_size)
        solution = minibatch(
            problem, rng, self._seeding(problem.k), self._stopping(), size, self._ratio()
        )
        self._counts, self.n_steps_ = np.maximum(solution.sizes, 0.0), solution.n_steps
        self._stream = Stream(solution.centers, self._counts, solution.cost)
        return solution

    def _complete_given_centers(self) -> None:
        """Each centre counts as one row, so ``partial_fit`` soon outweighs it."""
        super()._complete_given_centers()
        self._counts, self.n_steps_ = np.ones(len(self.cluster_centers_)), 0

    def _publish_labels(self, problem: Problem, solution: Solution) -> None:
        self.__dict__.pop("labels_", None)
        if self.compute_labels:
            super()._publish_labels(problem, solution)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **more: Any) -> Any:
        """Fit, then return each row's cluster, or -1 for an outlier."""
        self.fit(X, y, sample_weight, **more)
        return self.labels_ if self.compute_labels else self.predict(X)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in one batch. Batches may come in any order, even sorted by cluster.

        The first needs at least ``n_clusters`` rows. Afterwards ``labels_``, ``inertia_`` and
        ``n_outliers_`` describe this batch under the updated centres. ``threshold_`` describes
        all batches so far, so that ``predict`` does not depend on how the stream was cut up.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
        """
        parameters.flag("compute_labels", self.compute_labels)
        if hasattr(self, "cluster_centers_"):
            with self._calling_back(X, y, sample_weight):
                self._continue_stream(X, sample_weight)
            return self
        with self._fitting(X, sample_weight, y) as (batch, rng):
            self.n_steps_ = 0
            self._take_in(batch, begin(batch, rng, self._seeding(batch.k)), rng)
        return self

    def _continue_stream(self, X: Any, sample_weight: Any) -> None:
        batch, centers = self._against(data := self._new_data(X, sample_weight))
        if batch.k != self.n_clusters or batch.k != len(self._counts):
            raise ValueError(
                f"n_clusters={self.n_clusters}, but partial_fit began with {len(self._counts)} "
                f"centres and cluster_centers_ has {batch.k}. Call fit, or start from a clone."
            )
        asked = self._outlier_share if isinstance(self.n_outliers, str) else self.n_outliers
        m = parameters.outlier_weight(asked, data.total_weight, data.counts_rows)
        batch.drop(m, limited=not self._wants_outliers)
        # Its float64 centres go on moving where float32 ones would round each step away.
        stream: Stream | None = getattr(self, "_stream", None)
        dtype = np.asarray(self.cluster_centers_).dtype
        if stream is None or not np.array_equal(
            batch.admissible(stream.centers).astype(dtype), centers
        ):
            stream = Stream(centers, np.asarray(self._counts))
        if not stream.seen.size and self.threshold_ < math.inf:
            row_weight = data.total_weight / data.shape[0]
            threshold = batch.cut_at(float(self.threshold_)).threshold
            stream = primed(stream, threshold, self._outlier_share, row_weight)
        self._take_in(batch, stream, parameters.generator(self.random_state))

    def _take_in(self, batch: Problem, stream: Stream, rng: np.random.Generator) -> None:
        share = batch.m / batch.data.total_weight
        if isinstance(self.n_outliers, float | np.floating):  # a small batch rounds it to nothing
            share = float(self.n_outliers)
        elif isinstance(self.n_outliers, str):
            share = self._outlier_share
        stream = extend(stream, batch, share if self._wants_outliers else None, self._ratio(), rng)
        pinned = is_array(self.init) and not self.reassignment_ratio
        if not (self.n_steps_ or stream.counts.all() or pinned):
            filled = evaluate_repaired(batch, stream.centers)
            stream = stream._replace(centers=filled.centers, counts=np.maximum(filled.sizes, 0.0))
            self._warn_of_empty(batch, filled)
        centers = batch.admissible(stream.centers).astype(batch.data.dtype)
        solution = batch.evaluate(centers.astype(np.float64))
        if batch.set_aside:
            solution = self._with_threshold(batch, solution)
        self._publish_labels(batch, solution)
        self._stream, self._counts, self.cluster_centers_ = stream, stream.counts, centers
        self._publish_figures(batch, solution.cost, stream.threshold)
        self._publish_count(batch)
        self._outlier_share, self.n_steps_ = share, self.n_steps_ + 1
