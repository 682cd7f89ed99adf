"""An outlier detector that needs no number of clusters."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastclust.backends import Cut
from fastclust.data import UNIT_WEIGHTS, Block, Data, as_data, header_of
from fastclust.data.magnitudes import check_magnitudes
from fastclust.estimators.base import new_data
from fastclust.outliers.ensemble import Ensemble
from fastclust.outliers.remoteness import Remoteness, fit_remoteness
from fastclust.outliers.units import Units
from fastclust.support import parameters
from fastclust.support.limits import check_memory
from fastclust.support.upgrade import UpgradedWhenUnpickled
from fastclust_kernels.arrays import F64


class ClusterOutlierDetector(UpgradedWhenUnpickled, OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Find anomalies by their distance from the nearest tenth of the rows, as centres sum them up.

    The columns need no scaling, and sparse rows stay sparse. The centres come from a sample of
    4,096 rows, so `fit` takes about as long for any number, unless ``contamination`` is a share.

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

    _stored: ClassVar[tuple[str, ...]] = ("offset_", "_formula", "_arrays")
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
        scorer = fit_remoteness(data, rng)
        if share:
            n = data.shape[0]
            check_memory(16.0 * n, f"The scores of {n:,} rows", 'Use contamination="auto".')
            m = min(parameters.outlier_weight(share, n + 0.0, True), n - 1) if n > 1 else 0.0
            limit = Cut.last_kept(np.asarray(_scores(data, scorer)), UNIT_WEIGHTS, m).threshold
        validate_data(self, header_of(X), skip_check_array=True)
        self.n_features_in_, self.offset_ = data.width, -limit
        self._formula, self._arrays = "remoteness", [*scorer.units, *scorer[1:]]
        return self

    def _scorer(self, d: int) -> Remoteness | Ensemble:
        """The fitted model. It may come from a file, and the kernels trust its shape."""
        arrays: list[Any] = self._arrays
        scorer: Remoteness | Ensemble
        if self._formula == "ensemble":
            scorer, width = Ensemble(*arrays), d
        else:
            scorer = Remoteness(Units(*arrays[:3]), *arrays[3:])
            width = 1 + int(np.count_nonzero(scorer.units.sizes))
        centers = np.ascontiguousarray(scorer.centers, np.float64)
        if centers.shape != (len(scorer.radii), width) or {len(arrays[0]), len(arrays[1])} != {d}:
            raise ValueError(f"The fitted arrays do not fit together, or not {d} columns.")
        return scorer._replace(centers=centers)

    def score_samples(self, X: Any) -> Any:
        """Return minus each row's distance, in multiples of the fence: lower is more outlying."""
        check_is_fitted(self)
        data = new_data(self, X, sparse=True)
        return -_scores(data, self._scorer(data.width))

    def decision_function(self, X: Any) -> Any:
        """Return ``score_samples - offset_``, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """Return -1 for each outlier, and 1 for each other row."""
        return 1 - 2 * (self.decision_function(X) < 0).astype(np.int64)


def _block_scores(block: Block, scorer: Remoteness | Ensemble) -> F64:
    return scorer.scores(block.X)


def _scores(data: Data, scorer: Remoteness | Ensemble) -> Any:
    return data.per_row(_block_scores, scorer, dtype=np.float64)
