"""What a back end must provide for soft clustering, where a row has a share in every component.

As in ``protocol.py``, every answer depends on the question alone.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fastclust.backends.cut import Cut
from fastclust.backends.protocol import Ranking
from fastclust.data import Block
from fastclust_kernels.arrays import F64, Floats
from fastclust_kernels.distance.components import Components


class Request(NamedTuple):
    """What a pass computes."""

    components: Components
    products: bool = False
    """Whether to sum the products of all pairs of columns, or only the squares."""
    below: float = 0.0
    """A guess at a score below the cut. Rows that score less may be summed as they are scored."""

    def same_as(self, other: "Request") -> bool:
        mine: Any = self.components
        others: Any = other.components
        return self[1:] == other[1:] and (mine is others or all(map(np.array_equal, mine, others)))


class SoftBackend(ABC):
    """Scores rows against the components of a mixture or a fuzzy clustering. It can be pickled."""

    @abstractmethod
    def rank(self, block: Block, request: Request) -> Ranking:
        """Give each row its best component, and as its distance the score by which it is cut."""

    @abstractmethod
    def moments(self, block: Block, request: Request, cut: Cut) -> F64:
        """Sum the kept rows by their shares, as in ``fastclust_kernels.update.moments``."""

    @abstractmethod
    def shares(self, block: Block, components: Components) -> Floats:
        """The table of each row's share in each component, in the dtype of the rows."""
