"""The score beyond which a new row is an outlier.

It starts as the score of the farthest kept training row. But a training row has pulled the model
towards itself, and a new row has not. With few rows to a cluster, or many columns, far more new
rows than training rows would therefore lie beyond. So each training row is also given a
*held-out* score, as if the fit had left it out, and the threshold is lifted if too many of those
exceed it.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fastclust.backends import Cut
from fastclust.data import Block, Data
from fastclust.engine.problem import Problem
from fastclust.engine.trimming import Rank
from fastclust_kernels.arrays import F64, Bools

_CAUTION = 3.0
"""Allows for clusters that are not normal, when deciding whether to measure held-out scores. More
would measure larger fits, where that takes a pass and is all but sure to change nothing."""
_DOUBT, _OF_GAP = 1.25, 0.99
"""A held-out score undoes a row's pull on its cluster, but not its part in choosing the clusters.
So for each kept row that crosses the threshold, so many more may. The second is a share of the way
to the nearest dropped row."""


def _farthest(block: Block, rank: Rank) -> float:
    return float(np.max(rank(block).distances(), where=block.row_weights > 0, initial=0.0))


def finite_cut(cut: Cut, data: Data, rank: Rank) -> Cut:
    """Move a cut that keeps everything in to the farthest row that has weight."""
    return cut if cut.threshold < math.inf else Cut.at(max(data.map(_farthest, rank)))


def _tolerated(problem: Problem) -> float:
    """The share of new rows that may lie beyond the threshold: twice that dropped, plus 1%."""
    return 2 * problem.m / problem.data.total_weight + 0.01


def may_need_lifting(problem: Problem, sizes: F64, rows: F64, parameters: float, d: float) -> bool:
    """Whether held-out scores are worth measuring, judged without reading any row.

    The clusters have the weights ``sizes``. Each has so many ``parameters``, which were estimated
    from so many ``rows``. In a normal cluster of ``d`` columns, a squared distance has the
    standard deviation ``sqrt(2 d)``, and leaving its row out adds about ``2 parameters / rows``.
    """
    if (tolerated := _tolerated(problem)) >= 1:
        return False
    shifts = 2 * parameters / np.maximum(rows, 1e-9) / math.sqrt(2 * d)
    return bool(sizes @ ndtr(ndtri(tolerated / 2) + _CAUTION * shifts) > tolerated * sizes.sum())


class HeldOut(NamedTuple):
    """Some training rows' held-out scores. A dropped row pulled nothing, and keeps its score.

    A kept row that says nothing of ordinary rows has an infinite score, and is passed over.
    """

    scores: F64
    weights: F64
    kept: Bools

    def beyond(self, threshold: float) -> "HeldOut":
        """The rows that count, and score above ``threshold``."""
        rows = (self.scores > threshold) & (self.weights > 0) & ~(self.kept & np.isinf(self.scores))
        return HeldOut(self.scores[rows], self.weights[rows], self.kept[rows])

    @classmethod
    def joined(cls, parts: Iterable["HeldOut"]) -> "HeldOut":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def lifted(
    problem: Problem, threshold: float, rows: HeldOut, unseen: float = 0.0, doubt: float = _DOUBT
) -> float:
    """Return ``threshold``, unless more than the tolerated share of held-out scores exceed it.

    In that case, return the held-out score beyond which the weight ``problem.m`` lies. Rows that
    score no more than ``threshold`` need not be listed. Where the scores are known to be too low,
    each kept row that crosses the threshold counts for ``unseen`` more. In doubt, the threshold is
    lifted too, but past no dropped row.
    """
    scores, weights, kept = rows.beyond(threshold)
    room, crossing = _tolerated(problem) * problem.data.total_weight - weights.sum(), weights @ kept
    if doubt * crossing <= room:
        return threshold
    limit = Cut.last_kept(scores, weights, problem.m).threshold
    if unseen * crossing > room:
        return limit
    gap = float(scores.min(where=~kept, initial=math.inf)) - threshold
    return min(limit, threshold + _OF_GAP * gap)
