"""Taking in one batch, and deciding when to try regrouping, which takes as long as several."""

import math
from collections.abc import Callable

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.solvers.minibatch import Stream, Watch
from fastclust.solvers.minibatch.means import Nearest, absorbed, cost_of
from fastclust.solvers.minibatch.regrouping import Misfit, regroup
from fastclust_kernels.arrays import F64

_SURPRISE = 1.1
"""A batch fits badly if its rows cost this many times what earlier ones did. The rest of its cost
is its *excess*."""
_WORTHWHILE = 0.25
"""A regrouping that saves this share of a batch's cost has met a new cluster, and more may follow.
Any other attempt raises the *bar*, which a single batch's excess must pass, to twice its own."""
_HALF_LIFE = 16
"""The batches in which the bar sinks by half. With more, a drifting stream is followed too late."""
_REST = 64
"""The batches between attempts for a starving centre, which may well be that of a small cluster."""


def optimism(rows: Problem) -> float:
    """About how many times as much fresh rows cost as the ``rows`` that the means came from."""
    return 1 + 2 * rows.k / rows.data.shape[0]


def _is_due(watch: Watch, excess: float, starving: bool, least_run: float) -> bool:
    """Whether to try regrouping. Attempts that keep failing become ever rarer.

    One is made for an excess above the bar, and whenever a run of bad batches has doubled. An
    attempt compares all centres with each other, so a run counts from k rows on: ``least_run``.
    """
    has_doubled = watch.bad_batches >= least_run and watch.bad_batches.bit_count() == 1
    return excess > watch.bar or has_doubled or (starving and not watch.rest)


def step(
    stream: Stream,
    batch: Problem,
    met: Nearest,
    weights: F64,
    ratio: float,
    generator: Callable[[], np.random.Generator],
) -> Stream:
    """Take in the ``weights`` that are kept of a batch's rows, which have ``met`` the centres.

    A centre starves if it has less than ``ratio`` times the weight of another. With a ratio of 0
    the centres are never regrouped. Only regrouping asks for a ``generator``: one is slow to make.
    """
    cost, seen, watch = cost_of(met.distances, weights), float(stream.counts.sum()), stream.watch
    if not cost < math.inf:
        raise ValueError("A batch has rows so far from their centres that the cost overflows.")
    if ratio and seen and cost:
        excess = cost - _SURPRISE * stream.cost / seen * float(weights.sum())
        run = watch.bad_batches + 1 if excess > 0 else 0
        watch = Watch(run, watch.bar * 0.5 ** (1 / _HALF_LIFE), max(0, watch.rest - 1))
        starving = stream.counts.min() < ratio * stream.counts.max()
        if _is_due(watch, excess, starving, max(2, batch.k / len(weights))):
            misfit = Misfit(met, weights, excess, max(1, run))
            regrouped, saved = regroup(stream, batch, misfit, generator())
            if saved > _WORTHWHILE:
                watch = Watch(0, watch.bar, _REST)
            else:
                watch = Watch(run, max(watch.bar, 2 * excess), _REST)
            if saved:
                return regrouped._replace(watch=watch)
    if not seen:  # the centres were placed on these very rows
        cost *= optimism(batch)
    centers, counts = absorbed(stream.centers, stream.counts, batch, met.labels, weights)
    return stream._replace(centers=centers, counts=counts, cost=stream.cost + cost, watch=watch)
