"""The PTAS's own kernels, for dense rows in memory."""

import numpy as np

from fastclust.engine.problem import Problem
from fastclust_kernels.arrays import F32, F64, I64
from fastclust_kernels.ptas import candidates, halving


def draw_levels(problem: Problem, distances: F64, uniforms: F64) -> I64:
    """Turn each sorted row of ``uniforms`` into draws from a level: all rows, the far half..."""
    draws = np.empty(uniforms.shape, np.int64)
    halving.draw_levels(distances, problem.data.weights, uniforms, draws)
    return draws


def nearby_subsets(
    problem: Problem, samples: I64, sources: I64, reaches: I64, uniforms: F64
) -> I64:
    """For each of ``sources``, a subset of that level's sample, from so many neighbouring draws."""
    subsets = np.empty((len(sources), uniforms.shape[1] - 1), np.int64)
    candidates.nearby_subsets(problem.data.whole().X, samples, sources, reaches, uniforms, subsets)
    return subsets


def geometric_medians(problem: Problem, subsets: I64) -> F64:
    medians = np.empty((len(subsets), problem.data.width))
    candidates.subset_medians(problem.data.whole().X, subsets, medians)
    return medians


def costs_with(
    problem: Problem,
    distances: F64,
    limits: tuple[float, float, float],
    medians: F64,
    bounds: F32,
    unit: float,
) -> F64:
    """The cost and threshold with each median added to centres whose ``distances`` are known.

    ``limits`` are a cap on the distances, the threshold so far, and a cost that must be beaten.
    ``bounds`` and ``unit`` are those of ``PackedRows``.
    """
    block, rated = problem.data.whole(), np.empty((len(medians), 2))
    candidates.costs_with.for_each(
        len(medians), block.X, block.weights, problem.m, distances, *limits, medians, bounds, unit,
        rated,
    )  # fmt: skip
    return rated
