"""Samples that depend on the rows' values, and not on their order."""

from typing import Any

import numpy as np

from fastclust.data import Block
from fastclust.engine.condensing import merge_repeats
from fastclust.engine.problem import Problem
from fastclust.engine.sampling import counted_rows
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64, I64

_MOST_SORTED = 2**22
"""To sort more rows would take longer than to fit them, so they are drawn at random."""


def evenly(keys: F64, weights: F64, size: int) -> tuple[I64, F64]:
    """At most ``size`` rows at equal steps of weight along their keys, and what they stand for."""
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(keys[rows])]
    if len(rows) <= size:
        return rows, weights[rows]
    step = (running := np.cumsum(weights[rows]))[-1] / size
    drawn = running.searchsorted(step * np.arange(0.5, size))
    places, counts = np.unique(drawn, return_counts=True)
    return rows[places], counts * step


def _places(block: Block, line: F64) -> Any:
    """A matrix product would round a row differently according to where it stands."""
    X = block.X
    return np.einsum("ic,c->i", X, line) if isinstance(X, np.ndarray) else X @ line


def orderless_sample(problem: Problem, size: int, rng: np.random.Generator) -> Problem:
    """About ``size`` rows, sorted along a line, that stand for all the weight."""
    data = problem.data
    if data.shape[0] > _MOST_SORTED:
        rows, weights = counted_rows(data, size, rng)
        weights = weights * (data.total_weight / weights.sum())
    else:
        # A precomputed table's columns change places with its rows, so they must count alike.
        alike = problem.metric.name == "precomputed"
        line = np.ones(data.width) if alike else rng.normal(size=data.width)
        places = np.concatenate(list(data.map(_places, line)))
        rows, weights = evenly(places, data.row_weights, size)
    return merge_repeats(problem.on_rows(rows, weights, 0.0).replace(report=silent)).distinct
