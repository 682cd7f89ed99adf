"""Mini-batch k-means with outliers."""

import functools
import math
from typing import Any, ClassVar, Self

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Data
from fastclust.engine.coreset import coreset_size
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import Solution
from fastclust.estimators.means import MeansClusterer
from fastclust.estimators.starts import as_start, count_runs, is_array
from fastclust.outliers.count import estimate_outliers
from fastclust.outliers.streams import kept_weights
from fastclust.solvers.minibatch import Stream
from fastclust.solvers.minibatch.fitting import Stopping, minibatch
from fastclust.solvers.minibatch.means import Nearest, cost_of, nearest
from fastclust.solvers.minibatch.seeding import Seeding
from fastclust.solvers.minibatch.steps import step
from fastclust.solvers.minibatch.streaming import Trimmed, begin, primed, recorded, trimmed
from fastclust.support import parameters
from fastclust.thresholds.centers import MeanDirections, Means, threshold_of_stream
from fastclust_kernels.arrays import F64


def _rounds_to(centers: F64, shown: Any) -> bool:
    return centers is shown or np.array_equal(centers.astype(shown.dtype, copy=False), shown)


class MiniBatchKMeans(MeansClusterer):
    """k-means from small random batches, or from a stream through ``partial_fit``.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1. In ``partial_fit``
        it applies to each batch, and "auto" judges each batch's rows by those that came before.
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
    _stream: Stream | None = None
    """A saved model holds none, nor does one made from centres: it starts from ``_counts``."""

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
            self._begin_stream(batch, rng)
        return self

    def _begin_stream(self, batch: Problem, rng: np.random.Generator) -> None:
        counted = not batch.m or parameters.is_auto(self.n_outliers)
        far = batch.m if counted else estimate_outliers(batch)
        stream = begin(batch, rng, self._seeding(batch.k), far)
        met = nearest(batch, batch.admissible(stream.centers))
        kept = self._trimmed(stream, batch, met)
        stream = step(stream, batch, met, kept.weights, self._ratio(), lambda: rng)
        pinned = is_array(self.init) and not self.reassignment_ratio
        if not (stream.counts.all() or pinned):
            filled = evaluate_repaired(batch, stream.centers)
            stream = stream._replace(centers=filled.centers, counts=np.maximum(filled.sizes, 0.0))
            self._warn_of_empty(batch, filled)
        self._publish_stream(stream, batch, kept.limit)

    def _continue_stream(self, X: Any, sample_weight: Any) -> None:
        data, automatic = self._new_data(X, sample_weight), parameters.is_auto(self.n_outliers)
        batch = self._pose(data, len(self._counts))
        stream, centers = self._resumed(batch, data)
        m = 0.0
        if not automatic:
            m = parameters.outlier_weight(self.n_outliers, data.total_weight, data.counts_rows)
        batch.drop(m, limited=not self._wants_outliers)
        with batch.sparing_threads():
            met = nearest(batch, centers)
            if automatic:
                kept = Trimmed(kept_weights(stream, batch, met))
                batch.m = float((batch.data.row_weights - kept.weights).sum())
            else:
                kept = self._trimmed(stream, batch, met)
            generator = functools.partial(parameters.generator, self.random_state)
            stream = step(stream, batch, met, kept.weights, self._ratio(), generator)
            self._publish_stream(stream, batch, kept.limit)

    def _resumed(self, batch: Problem, data: Data) -> tuple[Stream, F64]:
        """The stream so far, and its centres as the batch admits them.

        Its float64 centres go on moving where float32 ones would round each step away. They give
        way to ``cluster_centers_`` if that has been changed.
        """
        stream, shown = self._stream, np.asarray(self.cluster_centers_)
        if len(shown) != self.n_clusters or len(shown) != batch.k:
            raise ValueError(
                f"n_clusters={self.n_clusters}, but partial_fit began with {batch.k} centres "
                f"and cluster_centers_ has {len(shown)}. Call fit, or start from a clone."
            )
        if stream is not None:
            centers = batch.admissible(stream.centers)
        if stream is None or not _rounds_to(centers, shown):
            centers = self._against(data)[1]
            stream = Stream(centers, np.asarray(self._counts))
        if not stream.seen.size and self.threshold_ < math.inf:
            row_weight = batch.data.total_weight / batch.data.shape[0]
            threshold = batch.cut_at(float(self.threshold_)).threshold
            stream = primed(stream, threshold, self._outlier_share, row_weight)
        return stream, centers

    def _share(self, batch: Problem) -> float:
        """The share of outliers that is asked for, which a small batch would round to nothing."""
        if isinstance(self.n_outliers, float | np.floating):
            return float(self.n_outliers)
        return batch.m / batch.data.total_weight

    def _trimmed(self, stream: Stream, batch: Problem, met: Nearest) -> Trimmed:
        if not self._wants_outliers:
            return Trimmed(batch.data.row_weights)
        return trimmed(stream, batch, met.distances, self._share(batch))

    def _for_later_rows(self, stream: Stream, batch: Problem, centers: F64) -> float:
        """The stream's threshold, lifted if its rows pulled their centres too close to tell."""
        if not hasattr(self, "cluster_centers_"):  # all its rows are at hand
            # The stream may have left out more than was asked for, if those rows were very far.
            distances, weights = stream.recent
            beyond = weights[distances > stream.threshold].sum() / weights.sum()
            batch = batch.replace(m=max(batch.m, beyond * batch.data.total_weight))
            solution = self._with_threshold(batch, batch.evaluate(centers))
            lifted = self._for_new_rows(batch, solution)
            return lifted if lifted > solution.cut.threshold else stream.threshold
        if self.metric == "euclidean":
            return threshold_of_stream(stream, batch, Means(stream.counts))
        lengths = np.sqrt(np.einsum("jc,jc->j", stream.centers, stream.centers))
        return threshold_of_stream(stream, batch, MeanDirections(stream.counts * lengths))

    def _publish_stream(self, stream: Stream, batch: Problem, limit: float) -> None:
        """Publish the stream's centres, and what exactly those give on its latest batch."""
        shown = batch.admissible(stream.centers).astype(batch.data.dtype, copy=False)
        centers, weights = shown.astype(np.float64, copy=False), batch.data.row_weights
        labels, distances = nearest(batch, centers)
        cut, share = Cut.among(distances, weights, batch.m), self._share(batch)
        if batch.m >= batch.data.total_weight:
            cut = Cut.below(0.0)
        elif batch.set_aside and not cut.trims:
            cut = Cut.at(float(distances.max(where=weights > 0, initial=0.0)))
        threshold = math.inf
        if self._wants_outliers:
            stream = recorded(stream, np.stack([distances, weights]), share, limit)
            threshold = self._for_later_rows(stream, batch, centers)
        elif stream.seen.size:
            stream = Stream(stream.centers, stream.counts, stream.cost)
        if cut.trims:
            labels = np.where(cut.keeps(distances), labels, np.int32(-1))
            weights = cut.kept_weights(distances, weights)
        self.__dict__.pop("labels_", None)
        if self.compute_labels:
            self.labels_ = batch.labels_at(centers, cut) if batch.data.lazy else labels
        if parameters.is_auto(self.n_outliers):
            share = stream.outlier_weight / float(stream.seen[1].sum())
        self._stream, self._counts, self.cluster_centers_ = stream, stream.counts, shown
        self._publish_figures(batch, cost_of(distances, weights), threshold)
        self._publish_count(batch)
        self._outlier_share, self.n_steps_ = share, self.n_steps_ + 1
