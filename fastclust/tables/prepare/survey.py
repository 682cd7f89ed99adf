"""The middle, the spread and the reach of each column, none of which outliers can move."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from fastclust.support.workers import by_columns
from fastclust.tables.scaling import rows_with
from fastclust_kernels.arrays import F64, I64, Bools

_GROSS = 30.0
"""A cell this many spreads from its column's median takes no part in trial fits."""
_LEAP = 5.0
"""Cells that are this many times as far out as all nearer ones are no part of a tail."""
_MOST_STRETCH = 50.0
_GROWTH = 1.6, 6.0
"""Limits on the ratio of a tail's two quantiles: from a uniform tail to a very heavy one."""
# For a normal variable, in deviations: from the first decile to the last, and the median error.
_DECILES, _MEDIAN_ERROR = 2.563, 0.6745


def rising(cells: F64) -> F64:
    """Return a column's numbers in order, small enough that their differences are finite."""
    values = np.sort(cells)  # NaN comes last
    values = values[: values.searchsorted(np.nan)]
    return values.clip(-1e300, 1e300, out=values)


def _at(values: F64, share: float) -> float:
    return float(values[round(share * (len(values) - 1))])


def _reach(gaps: F64, opposite: F64) -> float:
    """Return how far from the median one tail may go, given its rising distances from it.

    The step from the tail's median to its 80th percentile is repeated three times, as a factor.
    That is 9 deviations for a normal column, and about 1 cell in 10,000 for a lognormal one.
    """
    # One side may be all outliers: a few cells, or a code such as -999 below a column of amounts.
    if len(gaps) < len(opposite) and (
        len(gaps) < len(opposite) / 10 or gaps[0] > _LEAP * opposite[-1]
    ):
        gaps = opposite
    growth = min(_at(gaps, 0.8) / _at(gaps, 0.5), _GROWTH[1])
    return _at(gaps, 0.5) * growth * max(growth, _GROWTH[0]) ** 3


def bulk(values: F64) -> F64:
    """Return rising values without those that lie beyond any likely tail."""
    if not len(values) or values[0] == values[-1]:
        return values
    median = _at(values, 0.5)
    below, above = median - values[values < median][::-1], values[values > median] - median
    start = values.searchsorted(median - _reach(below, above))
    return values[start : values.searchsorted(median + _reach(above, below), "right")]


def _step(levels: F64, counts: I64, extent: float) -> float:
    """Return the usual step between the levels of a column of counts or flags, or else 0."""
    common = counts > max(1, counts.sum() / 200)  # outliers between levels make no level
    if counts[common].sum() < 0.8 * counts.sum():
        return 0.0
    steps = np.sort(np.diff(levels[common]))
    steps = steps[steps <= extent]  # and nor does a placeholder
    return _at(steps, 0.499) if len(steps) else 0.0


def _deviation(values: F64) -> float:
    """Return the standard deviation of rising values, whose squares may not be finite."""
    unit = max(-values[0], values[-1], 1e-300)
    scaled = values / unit
    squares = np.einsum("i,i", scaled, scaled)  # BLAS would round as its threads divide the sum
    return float(unit * math.sqrt(max(0, squares / len(values) - scaled.mean() ** 2)))


def _survey_column(cells: F64) -> tuple[float, ...]:
    values = rising(cells)
    if not len(values) or values[0] == values[-1]:
        return float(values[:1].sum()), 1.0, 1.0, 1.0, 1.0, 1.0, 1.0
    median, usual = _at(values, 0.5), bulk(values)
    gaps = np.sort(np.abs(values - median))
    apart = _at(gaps[gaps > 0], 0.499)
    leaps = (gaps[1:] > max(median - usual[0], usual[-1] - median)) & (gaps[1:] > _LEAP * gaps[:-1])
    unbroken = values[np.abs(values - median) <= gaps[leaps.argmax()]] if leaps.any() else values
    deviation = _deviation(usual - median)
    tailed = deviation if len(unbroken) == len(usual) else _deviation(unbroken - median)
    deciles = (_at(values, 0.9) - _at(values, 0.1)) / _DECILES
    robust = min(deciles, 5 * apart / _MEDIAN_ERROR) or apart / _DECILES
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1], True])
    counts = starts[1:] - starts[:-1]
    # Split by a column of flags, or of mostly zeros, clusters have no spread in it, and it would
    # outweigh all others.
    step = _step(values[starts[:-1]], counts, usual[-1] - usual[0])
    least = max(deviation / _MOST_STRETCH if deciles else robust, step / 2, 1e-300)
    window = max(1, len(values) // 5)
    peak = min((values[window:] - values[:-window]).min() or deviation, deviation)
    tied = counts.max() / len(values)
    spreads = deviation, max(tailed, deviation), max(robust, least), max(peak, least), least
    return median, *(spread or 1e-300 for spread in spreads), tied


class Survey(NamedTuple):
    """One entry for each column."""

    median: F64
    deviation: F64
    """The standard deviation of the bulk."""
    tailed: F64
    """The same with the tails, however long, but without the cells that a gap cuts off."""
    robust: F64
    """The spread between the first and last decile."""
    peak: F64
    """The spread of the densest fifth of the values."""
    least: F64
    """The least spread that trial fits may conclude."""
    tied: F64
    """The share of the commonest value."""

    @classmethod
    def of(cls, X: F64) -> "Survey":
        parts = by_columns(lambda _, columns: list(map(_survey_column, columns)), X)
        return cls(*np.reshape(list(itertools.chain(*parts)), (-1, 7)).T)

    def gross(self, X: F64) -> Bools:
        """Mark the rows with a cell far beyond the rest of its column."""
        reach = _GROSS * np.maximum(self.deviation, self.robust)
        return rows_with((self.median - reach > X) | (self.median + reach < X))
