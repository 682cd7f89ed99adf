"""A Gaussian mixture with outliers."""

import math
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from fastclust.data import Data, as_matrix
from fastclust.engine.problem import Problem
from fastclust.engine.trimming import find_cut
from fastclust.estimators.base import Clusterer
from fastclust.estimators.soft_starts import soft_starts
from fastclust.solvers.soft import alternation, density
from fastclust.solvers.soft.covariance_constraints import eigenvalues
from fastclust.solvers.soft.gaussians import (
    KINDS,
    Gaussians,
    covariance_shape,
    free_parameters,
    from_precisions,
    has_matrices,
    stacked,
)
from fastclust.solvers.soft.mixture import (
    USUAL_REG_COVAR,
    Convergence,
    CovarianceConstraints,
    Mixture,
    likeliest_mixture,
)
from fastclust.support import notices, parameters
from fastclust.support.blas import one_thread
from fastclust.support.limits import check_memory, check_work
from fastclust.support.stopping import stop_requested
from fastclust.thresholds.lifting import finite_cut
from fastclust.thresholds.mixtures import threshold_for_new_rows
from fastclust_kernels.arrays import F64

_INITS = {
    "kmeans": "kmeans",
    "k-means++": "k-means++",
    "random": "random",
    "random_from_data": "random",
}
_COPIES = 16  # of all covariances, at the peak of a pass
_SOUND_ROOTS: WeakValueDictionary[int, Any] = WeakValueDictionary()


def _number_or_auto(name: str, value: Any, least: float) -> float:
    if not isinstance(value, str):
        return parameters.number(name, value, least)
    parameters.choice(name, value, ["auto"])
    return math.nan


def _array(name: str, value: Any, shape: tuple[int, ...]) -> F64:
    """Check the shape and the values. The result may share its memory with ``value``."""
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but must have shape {shape}.")
    return np.asarray(as_matrix(array.reshape(len(array), -1), name), np.float64).reshape(shape)


def _roots(value: Any, shape: tuple[int, ...]) -> F64:
    """Looking at every value takes longer than scoring a row, so each array is looked at once."""
    if id(value) in _SOUND_ROOTS and value.shape == shape:
        return np.asarray(value, np.float64)
    roots = _array("precisions_cholesky_", value, shape)
    if isinstance(value, np.ndarray):
        _SOUND_ROOTS[id(value)] = value
    return roots


def _weights(name: str, value: Any, k: int) -> F64:
    weights = _array(name, value, (k,))
    if weights.min() < 0 or abs(weights.sum() - 1.0) > 1e-6:
        raise ValueError(f"{name} must not be negative, and must add up to 1.")
    return weights


def _precisions(value: Any, kind: str, k: int, d: int) -> F64:
    result = stacked(kind, _array("precisions_init", value, covariance_shape(kind, k, d)))
    sound = (eigenvalues(result) > 0).all(axis=1)
    if has_matrices(kind):
        scales = np.sqrt(np.abs(result.diagonal(0, 1, 2)))
        sound &= (abs(result - result.mT) <= 1e-5 * scales[:, None] * scales[..., None]).all((1, 2))
    if not sound.all():
        raise ValueError(
            f"precisions_init must be symmetric and positive definite, but is not for "
            f"component {sound.argmin()}."
        )
    return result


class GaussianMixture(Clusterer):
    """The likeliest mixture of Gaussians, without the rows that are least likely under it.

    Parameters
    ----------
    n_components : int, default=1
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    max_eigenvalue_ratio : float, "auto" or None, default="auto"
        tclust's bound: the largest eigenvalue of any covariance may be at most this many times
        the least of any. "auto" is no bound without outliers, and otherwise 1,000 times the
        ratio among the clusters at the start.
    variance_floor : float, default=0.01
        A component with few rows keeps, in every direction, this share of a typical component's
        variance, so that it cannot collapse onto them. 0 turns that off.
    tol : float, default=1e-3
        Stop once a pass changes the kept rows' mean log density by less.
    reg_covar : float or "auto", default="auto"
        Added to every variance. "auto" is scikit-learn's 1e-6, or 1% of the variance within the
        first clusters if that is less. It is 1e-6 if the whole start is given.
    max_iter : int, default=100
    n_init : int, default=1
        Independent runs, of which the likeliest is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        The centres whose nearest rows make the first components. The last two both draw rows.
        "kmeans" also tries whitened rows, which parts long groups that lie side by side.
    weights_init : array-like of shape (n_components,), optional
    means_init : array-like of shape (n_components, n_features), optional
    precisions_init : array-like, optional
        Inverse covariances, in the shape of ``covariances_``.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    warm_start : bool, default=False
        Continue from the last fit, if there is one, also after `load`.
    verbose : bool, default=False
        Show progress on standard error.
    verbose_interval : int, default=10
        Accepted for scikit-learn's sake. The progress bar shows every pass.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Of shape (n_components, n_features, n_features) if "full", (n_features, n_features) if
        "tied", (n_components, n_features) if "diag" and (n_components,) if "spherical".
    labels_ : ndarray of shape (n_samples,)
        Each row's likeliest component, or -1 for an outlier.
    n_outliers_ : int
        The count, or the weight, that was left out.
    threshold_ : float
        Minus the log density of the least likely kept row, or more if components have few rows
        for their columns; infinite with ``n_outliers=0``.
    max_eigenvalue_ratio_ : float
        The bound that was used; infinite if there was none.
    reg_covar_ : float
        The value that was used.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The kept rows' mean log density at the start of the last pass.
    lower_bounds_ : list of float
        The same for every pass that was kept.

    Examples
    --------
    >>> GaussianMixture(n_outliers=1, random_state=0).fit([[0.0], [2.0], [99.0]]).means_
    array([[1.]])
    """

    _count_parameter: ClassVar[str] = "n_components"
    _stored: ClassVar[tuple[str, ...]] = (
        *Clusterer._stored, "_kind", "weights_", "means_", "covariances_", "precisions_",
        "precisions_cholesky_",
    )  # fmt: skip
    _stored_if_set = ("reg_covar_", "max_eigenvalue_ratio_", "lower_bound_")  # for warm_start

    def __init__(
        self,
        n_components: int = 1,
        *,
        n_outliers: float | str = 0,
        covariance_type: str = "full",
        max_eigenvalue_ratio: float | str | None = "auto",
        variance_floor: float = 0.01,
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = False,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.n_outliers = n_outliers
        self.covariance_type = covariance_type
        self.max_eigenvalue_ratio = max_eigenvalue_ratio
        self.variance_floor = variance_floor
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @property
    def n_clusters(self) -> int:
        """``n_components``, under the name that every other clusterer gives it."""
        return self.n_components

    @n_clusters.setter
    def n_clusters(self, count: int) -> None:
        self.n_components = count

    def set_params(self, **params: Any) -> Self:
        """Set parameters as scikit-learn does. ``n_clusters`` stands for ``n_components``."""
        if "n_clusters" in params and "n_components" not in params:
            params["n_components"] = params.pop("n_clusters")
        super().set_params(**params)
        return self

    def _constraints(self, problem: Problem) -> CovarianceConstraints:
        kind = parameters.choice("covariance_type", self.covariance_type, KINDS)
        (n, d), k = problem.data.shape, problem.k
        if has_matrices(kind):
            what = f"covariance_type={kind!r} with {k:,} components of {d:,} columns"
            way_out = "Use covariance_type='diag', or fewer columns."
            check_memory(8.0 * _COPIES * k * d * d, what, way_out)
            check_work(10.0 * k * (n + d) * d * d, what, way_out)
        else:
            check_memory(8.0 * _COPIES * k * (3 * d + 48), f"n_components={k:,}", "Lower it.")
        ratio = self.max_eigenvalue_ratio
        if ratio is None or (isinstance(ratio, float) and ratio == math.inf):
            ratio = math.inf
        elif math.isnan(ratio := _number_or_auto("max_eigenvalue_ratio", ratio, 1.0)):
            ratio = ratio if problem.m else math.inf
        floor = parameters.number("variance_floor", self.variance_floor, 0.0, 1.0)
        return CovarianceConstraints(
            kind, _number_or_auto("reg_covar", self.reg_covar, 0.0), floor, ratio
        )

    def _given(self, kind: str, k: int, d: int) -> dict[str, F64]:
        """The fields of the first mixture that parameters set."""
        given = {}
        if self.weights_init is not None:
            given["weights"] = _weights("weights_init", self.weights_init, k)
        if self.means_init is not None:
            given["means"] = _array("means_init", self.means_init, (k, d))
        if self.precisions_init is not None:
            precisions = _precisions(self.precisions_init, kind, k, d)
            given["covariances"], given["roots"] = from_precisions(precisions)
        return given

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Mixture:
        limits, k, d = self._constraints(problem), problem.k, problem.data.shape[1]
        max_iter = parameters.whole("max_iter", self.max_iter, 0)
        stopping = Convergence(max_iter, parameters.number("tol", self.tol))
        init = _INITS[parameters.choice("init_params", self.init_params, _INITS)]
        if parameters.flag("warm_start", self.warm_start) and hasattr(self, "means_"):
            if (self._fitted_kind(), np.shape(self.means_)) != (limits.kind, (k, d)):
                raise ValueError(
                    "warm_start needs the last fit's n_components, covariance_type and columns."
                )
            shape = covariance_shape(limits.kind, k, d)
            covariances = stacked(limits.kind, _array("covariances_", self.covariances_, shape))
            given = self._gaussians(d)._replace(covariances=covariances)._asdict()
            reg_covar = getattr(self, "reg_covar_", math.nan)
            ratio = getattr(self, "max_eigenvalue_ratio_", math.inf)
            if math.isnan(limits.ratio) and ratio < math.inf:
                limits = limits._replace(ratio=ratio)
            stopping = stopping._replace(likelihood=getattr(self, "lower_bound_", -math.inf))
        else:
            given = self._given(limits.kind, k, d)
            reg_covar = USUAL_REG_COVAR if len(given) == len(Gaussians._fields) else math.nan
        if math.isnan(limits.reg_covar):
            limits = limits._replace(reg_covar=reg_covar)
        given = {name: values.copy() for name, values in given.items()}
        starts = soft_starts(given.get("means", init), self.n_init, problem)
        return likeliest_mixture(problem, rng, limits, starts, given, stopping)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components and the outliers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. They are never written to.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Weights act like repeated rows, so outliers are counted in weight.
        """
        with self._fitting(X, sample_weight, y) as (problem, rng), one_thread():
            parameters.whole("verbose_interval", self.verbose_interval)
            self._publish(problem, self._solve(problem, rng))
        return self

    def _publish(self, problem: Problem, fit: Mixture) -> None:
        gaussians = fit.gaussians
        self._kind, self.reg_covar_, _, self.max_eigenvalue_ratio_ = fit.constraints
        shape = covariance_shape(self._kind, *gaussians.means.shape)
        self.weights_, self.means_ = gaussians.weights, gaussians.means
        self.covariances_ = gaussians.covariances.reshape(shape)
        self.precisions_ = gaussians.precisions.reshape(shape)
        self.precisions_cholesky_ = gaussians.roots.reshape(shape)
        self.converged_, self.n_iter_ = fit.converged, len(fit.likelihoods)
        self.lower_bounds_, self.lower_bound_ = fit.likelihoods, fit.likelihood
        data, rank = problem.data, density.ranking(problem.data, gaussians)
        cut, _ = find_cut(data, rank, problem.m)
        self.threshold_ = math.inf
        if self._wants_outliers:
            cut = finite_cut(cut, data, rank)
            threshold = threshold_for_new_rows(problem, gaussians, self._kind, cut)
            self.threshold_ = threshold - gaussians.ceiling
        self.labels_ = density.labels(data, gaussians, cut)
        useful = len(np.unique(gaussians.means[gaussians.weights > 1e-100], axis=0))
        if useful < problem.k:
            message = (
                f"Only {useful} of the n_components={problem.k} components have rows of their own: "
                "there are no more distinct rows to keep, or the others started far from all rows."
            )
            notices.warn(message, ConvergenceWarning, stacklevel=3)
        if fit.likelihoods and not (fit.converged or stop_requested()):
            message = (
                f"The fit did not converge in max_iter={self.n_iter_} passes. Raise it, or tol."
            )
            notices.warn(message, ConvergenceWarning, stacklevel=3)

    def _fitted_kind(self) -> str:
        """The last fit's ``covariance_type``, or the parameter if the arrays were set by hand."""
        kind = getattr(self, "_kind", self.covariance_type)
        return parameters.choice("covariance_type", kind, KINDS)

    def _gaussians(self, d: int) -> Gaussians:
        """The fitted mixture. Users may have changed it, and the kernels trust its shape.

        Nothing is copied, and only a fit needs the covariances, so that one row is quick to score.
        """
        kind, k = self._fitted_kind(), max(1, np.size(self.weights_))
        roots = _roots(self.precisions_cholesky_, covariance_shape(kind, k, d))
        weights, means = (
            _weights("weights_", self.weights_, k),
            _array("means_", self.means_, (k, d)),
        )
        return Gaussians(weights, means, np.empty(0), stacked(kind, roots))

    def _against(self, X: Any, sample_weight: Any = None) -> tuple[Data, Gaussians]:
        data = self._new_data(X, sample_weight)
        return data, self._gaussians(data.width)

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest component, or -1 if ``-score_samples > threshold_``."""
        return self._labels_in(Problem(self._new_data(X), len(self.means_)))

    def _labels_in(self, sample: Problem) -> Any:
        data = sample.data
        return density.labels_at(data, self._gaussians(data.width), self._threshold())

    def predict_proba(self, X: Any) -> Any:
        """Return each row's probability of each component. They add up to 1, for outliers too."""
        data, gaussians = self._against(X)
        return alternation.shares(data, gaussians.components)

    def score_samples(self, X: Any) -> Any:
        """Return each row's log density: lower is more outlying."""
        return density.log_density(*self._against(X))

    def _likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """The kept rows' mean log density, and their weight."""
        data, gaussians = self._against(X, sample_weight)
        m = self._outlier_share * data.total_weight
        problem = Problem(data, len(gaussians.means), m)
        return density.trimmed_likelihood(problem, gaussians), data.total_weight - m

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the rows' mean log density, without the same share of outliers as in the fit."""
        return self._likelihood(X, sample_weight)[0]

    def _n_parameters(self) -> int:
        return free_parameters(self._fitted_kind(), *np.shape(self.means_))

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion of the rows that ``score`` keeps."""
        mean, kept = self._likelihood(X, sample_weight)
        return -2.0 * mean * kept + self._n_parameters() * math.log(kept)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's information criterion of the rows that ``score`` keeps."""
        mean, kept = self._likelihood(X, sample_weight)
        return -2.0 * mean * kept + 2.0 * self._n_parameters()

    def sample(self, n_samples: int = 1) -> tuple[F64, Any]:
        """Draw rows from the mixture. Return them, grouped by component, and their components."""
        check_is_fitted(self)
        count, d = parameters.whole("n_samples", n_samples), np.shape(self.means_)[-1]
        check_memory(8.0 * count * (2 * d + 1), f"n_samples={count:,}", "Draw fewer at a time.")
        with one_thread():
            return self._gaussians(d).draw(count, parameters.generator(self.random_state))
