"""What a back end must provide.

Every answer is exact and depends on the question alone. Whatever a back end remembers in order
to answer sooner, such as bounds on distances or running sums, stays behind this interface.
Centres must never be changed in place once a back end has seen them.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fastclust.backends.cut import Cut
from fastclust.data import Block
from fastclust_kernels.arrays import F32, F64, I32, I64
from fastclust_kernels.sample.importance import STRATA as STRATA

Band = tuple[float, float]
"""The distances from the first to the second, both included."""


class Members(NamedTuple):
    """A block's rows within a band, in order, with their distances; and the weight above it."""

    rows: I32
    distances: F64
    above: float


class Ranking(ABC):
    """The rows of one block, each with a label and with a distance by which it is trimmed.

    Arrays that it returns must not be written, and hold only until the block is assigned again.
    """

    @abstractmethod
    def nearest(self) -> I32:
        """Each row's nearest centre, outliers included. Ties go to the lower number."""

    @abstractmethod
    def distances(self, step: int = 1) -> F64:
        """The distance of every ``step``-th row to its nearest centre."""

    @abstractmethod
    def in_band(self, band: Band) -> Members:
        """The rows among which a selection expects the cut."""

    @abstractmethod
    def labels(self, cut: Cut) -> I32:
        """A new array of each row's nearest centre, with -1 for the rows beyond the cut."""


class Importance(NamedTuple):
    """A row is drawn with the chance ``weight * (rates[label] + per_cost * cost)``, at most 1.

    The last rate is for outliers, whose cost counts as 0. The draw depends on ``seed`` and the
    row's number alone.
    """

    rates: F64
    per_cost: float
    seed: int


class Drawn(NamedTuple):
    """The rows of a block that were drawn by their ``Importance``.

    A *stratum* is twice the binary exponent of a row's distance, plus 1 for an outlier.
    """

    rows: I64
    chances: F32
    labels: I32
    strata: I64
    stratum_weights: F64
    """The weight of all the block's rows in each of the ``STRATA``."""


class Assignment(Ranking):
    """The rows of one block, assigned to their nearest centres."""

    @abstractmethod
    def sums(self, cut: Cut) -> F64:
        """The sums over each cluster's kept rows, as ``fastclust_kernels.layout`` describes."""

    @abstractmethod
    def draw(self, cut: Cut, importance: Importance) -> Drawn:
        """Draw rows for a coreset. The boundary row counts as an outlier."""

    def move_single_rows(self, cut: Cut, sums: F64, means: F64) -> float:
        """Improve the clusters' ``means`` in place by Hartigan's moves, and return the gain.

        A back end need not make any.
        """
        return 0.0


class Sampler(ABC):
    """D and D² sampling: each row's distance to the nearest centre so far.

    A row's cost is capped at that of the farthest kept row, so that a far outlier attracts no
    more draws than an ordinary row does (Bhaskara et al. 2019). Without outliers there is no cap.
    """

    cap: float

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator, capped: bool = True) -> I64:
        """Draw rows by weight times cost, with replacement. There are none if no cost is left."""

    @abstractmethod
    def gains(self, candidates: Any) -> F64:
        """The capped cost that each candidate centre would save, in a unit common to all."""

    @abstractmethod
    def add_best(self, candidates: Any) -> int:
        """Make a centre of the candidate that saves most, and return its position."""

    def add_drawn(self, count: int, draws: int, rng: np.random.Generator) -> I64:
        """Repeat ``draw`` and ``add_best`` up to ``count`` times at once, and return the new rows.

        If there are none, the engine makes the next step itself.
        """
        return np.empty(0, np.int64)


class Step(NamedTuple):
    """The centres after Lloyd's or Weiszfeld's step."""

    centers: F64
    gain: float
    """What the step saves if no row changes cluster. For k-median this is an estimate."""
    length: float
    """The sum of the centres' squared shifts, over a column's variance within clusters."""


class Backend(ABC):
    """Computes with one metric, on one kind of rows, on one device. It can be pickled.

    ``power`` is 2 for k-means and 1 for k-median. ``m`` is the weight to drop.
    """

    @abstractmethod
    def assign(self, block: Block, centers: Any, power: int) -> Assignment:
        """Find each row's nearest centre."""

    @abstractmethod
    def two_nearest(self, block: Block, centers: Any) -> tuple[I32, F64, F64]:
        """New arrays of labels, exact distances, and closely the distances to the second centre."""

    @abstractmethod
    def step(self, sums: F64, centers: F64, power: int) -> Step:
        """Move the centres by their clusters' sums."""

    @abstractmethod
    def sampler(self, block: Block, m: float, power: int, centers: Any) -> Sampler:
        """Start sampling beside some first centres."""

    @abstractmethod
    def sampler_at(
        self, block: Block, m: float, power: int, distances: F64, cap: float | None = None
    ) -> Sampler:
        """Start sampling from known distances, which ``add_best`` will change in place."""

    def pass_on(self, source: Block, numbers: I32, target: Block) -> None:  # noqa: B027
        """A hint that each row of ``target`` equals the row of ``source`` that ``numbers`` names.

        What was learnt about the one may then save a pass over the other.
        """
