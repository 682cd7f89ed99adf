"""An outlier detector that needs no number of clusters."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastclust.backends import Cut
from fastclust.data import UNIT_WEIGHTS, Data, as_data, header_of
from fastclust.data.magnitudes import check_magnitudes
from fastclust.estimators.base import new_data
from fastclust.outliers.ensemble import Ensemble, Whitening, block_scores, fit_ensemble
from fastclust.support import parameters
from fastclust.support.limits import check_memory
from fastclust.support.upgrade import UpgradedWhenUnpickled


class ClusterOutlierDetector(UpgradedWhenUnpickled, OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Find anomalies by their distance from the centres of several heavily trimmed fits.

    The columns need no scaling. The fits use a sample of 4,096 rows, so `fit` takes about as long
    for any number of rows, unless ``contamination`` is a share.

    Parameters
    ----------
    contamination : float or "auto", default="auto"
        The share, in (0, 0.5], of the training rows to call outliers. With "auto" they are those
        beyond a fence that the ordinary rows set.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.

    Attributes
    ----------
    offset_ : float
        A row is an outlier if its `score_samples` is below this. It is -1 for "auto".

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> ClusterOutlierDetector(random_state=0).fit(X).predict([[0, 1], [9, 9]])
    array([ 1, -1])
    """

    _stored: ClassVar[tuple[str, ...]] = (
        "offset_",
        "_whitening",
        "_centers",
        "_radii",
        "_floors",
        "_starts",
    )
    _stored_if_set: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *, contamination: float | str = "auto", random_state: Any = None) -> None:
        self.contamination = contamination
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _share(self) -> float | None:
        if isinstance(self.contamination, str):
            parameters.choice("contamination", self.contamination, ["auto"])
            return None
        return parameters.number("contamination", self.contamination, 0.0, 0.5, strict=True)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what ordinary rows are like, from rows that may include outliers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows in memory, in a memory map, on disk or in Dask.
        y : ignored
        """
        share, rng = self._share(), parameters.generator(self.random_state)
        data, limit = as_data(X, sparse=True), 1.0
        check_magnitudes(data)
        ensemble = fit_ensemble(data, rng)
        if share:
            n = data.shape[0]
            check_memory(16.0 * n, f"The scores of {n:,} rows", 'Use contamination="auto".')
            m = min(parameters.outlier_weight(share, n + 0.0, True), n - 1) if n > 1 else 0.0
            limit = Cut.last_kept(np.asarray(_scores(data, ensemble)), UNIT_WEIGHTS, m).threshold
        validate_data(self, header_of(X), skip_check_array=True)
        self.n_features_in_, self.offset_ = data.width, -limit
        self._whitening = list(ensemble.whitening)
        self._centers, self._radii, self._floors, self._starts = ensemble[1:]
        return self

    def _ensemble(self, d: int) -> Ensemble:
        """The fitted model. It may come from a file, and the kernels trust its shape."""
        centers = np.array(self._centers, np.float64, order="C")
        if centers.shape != (len(self._radii), d):
            raise ValueError(f"The fitted centres have shape {centers.shape}, not {d} columns.")
        return Ensemble(
            Whitening(*self._whitening), centers, self._radii, self._floors, self._starts
        )

    def score_samples(self, X: Any) -> Any:
        """Return minus each row's distance, in multiples of the fence: lower is more outlying."""
        check_is_fitted(self)
        data = new_data(self, X, sparse=True)
        return -_scores(data, self._ensemble(data.width))

    def decision_function(self, X: Any) -> Any:
        """Return ``score_samples - offset_``, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """Return -1 for each outlier, and 1 for each other row."""
        return 1 - 2 * (self.decision_function(X) < 0).astype(np.int64)


def _scores(data: Data, ensemble: Ensemble) -> Any:
    return data.per_row(block_scores, ensemble, dtype=np.float64)
