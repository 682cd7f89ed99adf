"""The distance beyond which a new row is an outlier, where no cut of a fit gives one."""

import math

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block, Data
from fastclust.engine.trimming import Rank


def _farthest(block: Block, rank: Rank) -> float:
    return float(np.max(rank(block).distances(), where=block.row_weights > 0, initial=0.0))


def finite_cut(cut: Cut, data: Data, rank: Rank) -> Cut:
    """Move a cut that keeps everything in to the farthest row that has weight."""
    return cut if cut.threshold < math.inf else Cut.at(max(data.map(_farthest, rank)))
