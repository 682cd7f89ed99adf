"""Drawing in the long upper tail of a column such as spend, so that outliers still stand out.

The curve is always a logarithm. Choosing the likeliest of Yeo-Johnson's powers does no better on
real tables, and its negative powers squeeze all large amounts into nearly one value.
"""

from typing import NamedTuple

import numpy as np

from fastclust.tables.prepare.survey import bulk, rising
from fastclust_kernels.arrays import F64

_SKEWED = 1.0
"""The usual textbook limit for "highly skewed"."""
_LEANING = 1.3
"""The last decile's distance from the median, over the first's. It is 1.5 for a lognormal column
whose skewness is 1."""
_LEAST_VALUES = 20


class Log(NamedTuple):
    """``log1p((cell - origin) / unit)``, between ``origin`` and ``top``.

    Outside that range it goes on as a straight line, so that a wild cell stays far away.
    """

    origin: float
    unit: float
    top: float
    slope: float
    """Beyond the top, for each unit."""

    @property
    def _end(self) -> float:
        return (self.top - self.origin) / self.unit

    def apply(self, cells: F64) -> F64:
        with np.errstate(over="ignore"):
            x = ((cells - self.origin) / self.unit).clip(-1e300, 1e300)
        bent = np.log1p(x.clip(0, self._end))
        return np.asarray(bent + np.minimum(x, 0) + self.slope * np.maximum(x - self._end, 0))

    def undo(self, bent: F64) -> F64:
        end = np.log1p(self._end)
        x = np.expm1(bent.clip(0, end)) + np.minimum(bent, 0)
        return np.asarray(self.origin + self.unit * (x + np.maximum(bent - end, 0) / self.slope))

    def log_slope(self, cells: F64) -> F64:
        """Return the logarithm of the derivative, by which likelihoods can be compared."""
        inside = -np.log1p((cells.clip(self.origin, self.top) - self.origin) / self.unit)
        return np.asarray(
            np.where(cells > self.top, np.log(self.slope), inside) - np.log(self.unit)
        )


def _leans(values: F64) -> bool:
    """Tell whether the body of rising values is skewed, which a small far group cannot make it."""
    if len(values) < _LEAST_VALUES:
        return False
    low, median, high = values[[len(values) // 10, len(values) // 2, -1 - len(values) // 10]]
    return bool(high - median >= _LEANING * (median - low))


def fit_log(cells: F64, forced: bool = False) -> Log | None:
    """Return the transform for a column whose bulk is skewed, or for any if it is ``forced``."""
    values = rising(cells)
    if not (forced or _leans(values)):
        return None
    values = bulk(values)
    if np.count_nonzero(np.diff(values)) < 2:  # no curve changes a column of flags
        return None
    origin, top = float(values[len(values) // 100]), float(values[-1])
    above = values[values > origin] - origin
    if not len(above):
        return None
    unit = float(above[len(above) // 2])
    # The last hundredth of the tail is held back, so that a few stray cells decide nothing.
    x = (values - origin).clip(0, above[-1 - len(above) // 100]) / unit
    centred = x - x.mean()
    if not (forced or (centred**3).mean() > _SKEWED * centred.std() ** 3):
        return None
    # Beyond the top, each further width of the whole range adds at least one deviation.
    end = (top - origin) / unit
    return Log(origin, unit, top, max(1 / (1 + end), float(np.log1p(x).std()) / end))
