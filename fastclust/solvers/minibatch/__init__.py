"""Mini-batch k-means (Sculley 2010): each centre is the running mean of the rows it has drawn.

``steps`` takes in one batch, by ``means`` or by ``regrouping``. ``fitting`` draws the batches from
all rows, and ``streaming`` is handed them one at a time. Three departures from the paper:

- A batch is trimmed at a distance, not by a count. Outliers fall unevenly into batches, and one
  far row let through would spoil a centre for good.
- A centre is moved elsewhere only where that lowers the cost of the rows seen so far.
  So a small true cluster keeps its centre, and a sorted stream does as well as a shuffled one.
- A fit ends with one exact step over all rows.

A step takes O(b k d) for a batch of b dense rows. For sparse rows it takes O(k) for each stored
entry, and a few plain passes over the centres. There is no approximation guarantee.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64


class Watch(NamedTuple):
    """What decides when regrouping is next tried. Pickles hold it too."""

    bad_batches: int = 0
    """How many of the latest batches in a row have cost more than is usual."""
    bar: float = 0.0
    """The excess over the usual cost with which a single batch prompts an attempt."""
    rest: int = 0
    """The batches still to pass before a starving centre does."""


class Stream(NamedTuple):
    """All that is kept of the rows seen so far. Pickles hold it: add fields at the end only."""

    centers: F64
    counts: F64
    """The weight that each centre stands for."""
    cost: float = 0.0
    """What those rows cost when they arrived."""
    recent: F64 = np.empty((2, 0))
    """The distances and weights of the latest rows, from which outliers are recognised."""
    seen: F64 = np.empty((2, 0))
    """A histogram of all rows' distances: each filled bin's largest distance, and its weight."""
    outlier_weight: float = 0.0
    """How much of that weight was asked to be left out."""
    threshold: float = math.inf
    """The distance of the farthest row that is kept, once that much is."""
    watch: Watch = Watch()
