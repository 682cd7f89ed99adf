"""Drawing in the long upper tail of a column such as spend, so that outliers still stand out."""

from typing import NamedTuple

import numpy as np
from scipy.special import boxcox1p, inv_boxcox1p

from fastclust.tables.prepare.survey import bulk, rising
from fastclust_kernels.arrays import F64

LADDER = {
    0.5: "square root",
    0.0: "logarithm",
    -0.5: "power -0.5",
    -1.0: "power -1",
    -2.0: "power -2",
}
"""Tukey's ladder of powers, from mild to strong."""
_SKEWED = 1.0
"""The usual textbook limit for "highly skewed"."""
_LEANING = 1.3
"""The last decile's distance from the median, over the first's. It is 1.5 for a lognormal column
whose skewness is 1."""
_LEAST_VALUES, _FITTED_VALUES = 20, 2000


class Power(NamedTuple):
    """The Yeo-Johnson transform of ``(cell - origin) / unit``, between ``origin`` and ``top``.

    Outside that range it goes on as a straight line, so that a wild cell stays far away.
    """

    exponent: float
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
        bent: F64 = boxcox1p(x.clip(0, self._end), self.exponent)
        return np.asarray(bent + np.minimum(x, 0) + self.slope * np.maximum(x - self._end, 0))

    def undo(self, bent: F64) -> F64:
        end = boxcox1p(self._end, self.exponent)
        x: F64 = inv_boxcox1p(bent.clip(0, end), self.exponent).clip(max=self._end)
        x = x + np.minimum(bent, 0) + np.maximum(bent - end, 0) / self.slope
        return np.asarray(self.origin + self.unit * x)

    def log_slope(self, cells: F64) -> F64:
        """Return the logarithm of the derivative, by which likelihoods can be compared."""
        x = (cells.clip(self.origin, self.top) - self.origin) / self.unit
        inside = (self.exponent - 1) * np.log1p(x)
        return np.asarray(
            np.where(cells > self.top, np.log(self.slope), inside) - np.log(self.unit)
        )


def _leans(values: F64) -> bool:
    """Tell whether the body of rising values is skewed, which a small far group cannot make it."""
    if len(values) < _LEAST_VALUES:
        return False
    low, median, high = values[[len(values) // 10, len(values) // 2, -1 - len(values) // 10]]
    return bool(high - median >= _LEANING * (median - low))


def fit_power(cells: F64, forced: bool = False) -> Power | None:
    """Return the transform that makes a column's bulk most nearly normal, if it is skewed."""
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
    x = (values[:: len(values) // _FITTED_VALUES + 1] - origin).clip(
        0, above[-1 - len(above) // 100]
    ) / unit
    centred = x - x.mean()
    if x[0] == x[-1] or not (forced or (centred**3).mean() > _SKEWED * centred.std() ** 3):
        return None
    spreads = {exponent: float(boxcox1p(x, exponent).std()) for exponent in LADDER}
    stretch = np.log1p(x).mean()
    exponent = min(LADDER, key=lambda e: np.log(spreads[e]) - (e - 1) * stretch)
    # Beyond the top, each further width of the whole range adds at least one deviation.
    end = (top - origin) / unit
    return Power(
        exponent, origin, unit, top, max((1 + end) ** (exponent - 1), spreads[exponent] / end)
    )
