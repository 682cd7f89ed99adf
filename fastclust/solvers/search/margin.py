"""What it costs to drop other rows than now, since as much weight must then be kept elsewhere."""

from typing import Any, NamedTuple

import numpy as np

from fastclust.backends.cut import allowance
from fastclust_kernels.arrays import F64

_SLACK = 0.05  # of the outliers' weight, which a coreset knows only roughly


class Margin(NamedTuple):
    """The trimmed cost as a function of the weight kept, both counted from the present cut."""

    weights: F64
    costs: F64

    @classmethod
    def among(cls, costs: F64, weights: F64, m: float) -> "Margin":
        """From the costs of rows that include all outliers, which weigh ``m``."""
        if not m:
            return cls(np.zeros(1), np.zeros(1))
        order = np.argsort(costs)
        weights = np.concatenate([[0.0], weights[order], [_SLACK * m]])
        kept = np.cumsum(weights)
        total = np.cumsum(weights * costs[np.concatenate([order[:1], order, order[-1:]])])
        kept -= (1 - 1e-12) * kept[-2] - allowance(m)  # rounding must not keep a sliver of junk
        return cls(kept, total - np.interp(0.0, kept, total))

    def price(self, weight: Any) -> Any:
        """The cost of keeping the nearest outliers of this weight. It is infinite for too much.

        For a negative weight, it is minus the cost of the farthest kept rows.
        """
        return np.interp(weight, self.weights, self.costs, right=np.inf)
