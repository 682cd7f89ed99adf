"""What a mixture says of rows: their densities and labels, and their trimmed likelihood."""

from functools import partial
from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.backends.choice import soft_backend_for
from fastclust.backends.soft import Request
from fastclust.data import Block, Data
from fastclust.engine.problem import Problem, block_labels
from fastclust.engine.trimming import Rank, find_cut
from fastclust.solvers.soft.gaussians import Gaussians
from fastclust_kernels.arrays import F64, I32


def ranking(data: Data, gaussians: Gaussians) -> Rank:
    """Scores a block's rows by how far their log density falls short of the ``ceiling``."""
    return partial(soft_backend_for(data).rank, request=Request(gaussians.components))


def _log_density(block: Block, rank: Rank, ceiling: float) -> F64:
    return ceiling - rank(block).distances()


def log_density(data: Data, gaussians: Gaussians) -> Any:
    rank = ranking(data, gaussians)
    return data.per_row(_log_density, rank, gaussians.ceiling, dtype=np.float64)


def _likeliest(block: Block, rank: Rank, ceiling: float, threshold: float) -> I32:
    rows = rank(block)
    return np.where(
        Cut.at(threshold).keeps(rows.distances() - ceiling), rows.nearest(), np.int32(-1)
    )


def labels_at(data: Data, gaussians: Gaussians, threshold: float) -> Any:
    """Each row's likeliest component, or -1 if minus its log density is above ``threshold``."""
    rank = ranking(data, gaussians)
    return data.per_row(_likeliest, rank, gaussians.ceiling, threshold, dtype=np.int32)


def labels(data: Data, gaussians: Gaussians, cut: Cut) -> Any:
    """Each row's likeliest component, or -1 beyond a cut of the components' ``ranking``."""
    return data.labels(block_labels, ranking(data, gaussians), cut, last_tie=cut.row)


def _kept_score(block: Block, rank: Rank, cut: Cut) -> F64:
    scores = rank(block).distances()
    weights = cut.counted_from(block.start).kept_weights(scores, block.row_weights)
    total: F64 = (weights[weights > 0] * scores[weights > 0]).sum(keepdims=True)
    return total


def trimmed_likelihood(problem: Problem, gaussians: Gaussians) -> float:
    """The kept rows' mean log density."""
    rank = ranking(problem.data, gaussians)
    cut, _ = find_cut(problem.data, rank, problem.m)
    shortfall = float(problem.total(_kept_score, rank, cut).sum())
    return gaussians.ceiling - shortfall / (problem.data.total_weight - problem.m)
