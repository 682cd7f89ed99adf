"""Labels whose number of outliers holds in whatever order a block's rows come.

Of the rows exactly at the threshold, the engine keeps those up to some row number. A number means
nothing once rows have moved, so it is turned into a count: keep the first so many tied rows.
"""

from typing import Any

import numpy as np

from fastclust.data.base import UNIT_WEIGHTS, Block
from fastclust.data.dask.partitions import Call
from fastclust_kernels.arrays import I32


def ties_kept(block: Block, call: Call, last_tie: int) -> I32:
    """The labels that a block would get if all of it came no later than ``last_tie``."""
    labels: I32 = call(Block(block.X, UNIT_WEIGHTS, last_tie + 1 - block.n, {}))
    return labels


def ties_dropped(block: Block, call: Call, last_tie: int) -> I32:
    """The labels that a block would get if all of it came after ``last_tie``."""
    labels: I32 = call(Block(block.X, UNIT_WEIGHTS, last_tie + 1, {}))
    return labels


def count_ties(block: Block, call: Call, last_tie: int) -> tuple[int, int]:
    """How many tied rows of a block are kept, and how many dropped."""
    labels, kept, dropped = call(block), 0, 0
    if block.start <= last_tie:
        kept = int(np.count_nonzero(labels != ties_dropped(block, call, last_tie)))
    if block.start + block.n - 1 > last_tie:
        dropped = int(np.count_nonzero(labels != ties_kept(block, call, last_tie)))
    return kept, dropped


def keep_first(if_kept: Any, if_dropped: Any, ranks: Any, count: int) -> Any:
    """``ranks`` counts the tied rows so far, from 1."""
    return np.where(ranks <= count, if_kept, if_dropped)


def labels_by_count(block: Block, call: Call, last_tie: int, count: int) -> Any:
    """Keep ``count`` tied rows in the block of ``last_tie``. In any other, all ties go one way."""
    if not block.start <= last_tie < block.start + block.n:
        return call(block)
    if_kept, if_dropped = ties_kept(block, call, last_tie), ties_dropped(block, call, last_tie)
    return keep_first(if_kept, if_dropped, np.cumsum(if_kept != if_dropped), count)
