"""The same work by fastclust and by its peers."""

import functools
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from sklearn import cluster

from bench import datasets
from bench.harness import peers
from bench.harness.cases import (
    Case,
    clustered_cases,
    first_rows,
    gaussian_cases,
    need_real_sets,
    some,
    spread_start,
    stand_in_caveat,
)
from bench.harness.contest import RATIO, contest, ratios, table
from bench.harness.peers import OURS, Fitted
from bench.harness.report import Part, Row, Table, Target
from bench.harness.timing import geometric_mean
from fastclust import KMeans
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import plus_plus
from fastclust_kernels.arrays import Floats

THEIRS = "scikit-learn"
_MIDSIZE = [
    ("labelled/spambase", 40),
    ("labelled/spambase", 10),
    ("labelled/segment", 20),
    ("labelled/page_blocks", 20),
    ("highdim/pendigits", 30),
    ("mssc/pcb3038", 100),
]


def _from_same_start(case: Case, start: Floats, most: int, options: Namespace) -> dict[str, Row]:
    """No peer is charged for more iterations than ours, as when rounding makes one oscillate."""
    iterations = peers.descent(KMeans, start, most)(case.X, 0).iterations
    return contest(case, peers.lloyd_programs(start, iterations, options.full), options)


def to_convergence(case: Case, options: Namespace) -> dict[str, Row]:
    return _from_same_start(case, spread_start(case), 10_000, options)


def default_fits(case: Case, options: Namespace, seeds: int) -> dict[str, Row]:
    kinds = {OURS: KMeans, THEIRS: cluster.KMeans}
    programs = {name: peers.estimator(kind, case.k) for name, kind in kinds.items()}
    return contest(case, programs, options, seeds)


def _against_peers(
    work: str, contests: list[dict[str, Row]], bounds: list[tuple[float, float]], options: Namespace
) -> Iterator[Part]:
    """``bounds`` are the targets for the mean and the worst case: over scikit-learn, then all."""
    yield table(work, contests)
    absent = peers.absent(options.full)
    names = [*peers.SCIKIT_LEARN, *peers.OTHERS]
    yield Table(
        "Each peer's time over ours",
        [
            {"case": rows[OURS]["case"], "our seconds": rows[OURS]["seconds"]}
            | {n: "absent" if n in absent else rows.get(n, {}).get(RATIO) for n in names}
            for rows in contests
        ],
    )
    fields = [
        ("scikit-learn's better algorithm", ratios(contests, THEIRS), ""),
        ("the fastest peer", ratios(contests), f"absent: {', '.join(absent)}" if absent else ""),
    ]
    for (rival, gains, caveat), (mean, worst) in zip(fields, bounds, strict=True):
        yield Target(f"{work}: speed over {rival}", geometric_mean(gains), ">=", mean, caveat)
        yield Target(f"{work}: speed over {rival}, worst case", min(gains), ">=", worst, caveat)


def lloyd(options: Namespace) -> Iterator[Part]:
    contests = [to_convergence(case, options) for case in clustered_cases(options)]
    for part in _against_peers("Lloyd to convergence", contests, [(5, 1), (8, 3.5)], options):
        yield part.doubted(stand_in_caveat(options)) if isinstance(part, Target) else part


def gaussian(options: Namespace) -> Iterator[Part]:
    contests = [_from_same_start(c, first_rows(c), 10, options) for c in gaussian_cases(options)]
    yield from _against_peers("Ten iterations on noise", contests, [(2, 1), (3, 1.7)], options)


def _seedings(case: Case, options: Namespace) -> dict[str, Row]:
    def ours(X: Floats, seed: int) -> Fitted:
        return Fitted(plus_plus(Problem(as_data(X), case.k), np.random.default_rng(seed)))

    def theirs(X: Floats, seed: int) -> Fitted:
        return Fitted(cluster.kmeans_plusplus(X, case.k, random_state=seed)[0])

    return contest(case, {OURS: ours, THEIRS: theirs}, options)


def seeding(options: Namespace) -> Iterator[Part]:
    contests = [_seedings(case, options) for case in clustered_cases(options)]
    yield table("Greedy k-means++, one seed", contests, omit="iterations")
    gain = geometric_mean(ratios(contests))
    yield Target("Seeding: speed over scikit-learn", gain, ">=", 5, stand_in_caveat(options))


def fit(options: Namespace) -> Iterator[Part]:
    contests = [default_fits(case, options, options.seeds) for case in clustered_cases(options)]
    yield table(f"Default KMeans, mean of {options.seeds} seeds", contests)
    gain, caveat = geometric_mean(ratios(contests)), stand_in_caveat(options)
    worst = max(rows[OURS]["cost"] / rows[THEIRS]["cost"] for rows in contests)
    yield Target("Default fit: speed over scikit-learn", gain, ">=", 2, caveat)
    yield Target("Default fit: cost over scikit-learn's in the worst case", worst, "<", 1, caveat)


def midsize(options: Namespace) -> Iterator[Part]:
    """Some thousands of rows, where the search has no large passes to hide behind."""
    need_real_sets()
    quick, contests = f"{OURS}, effort=0.25", []
    kinds = {OURS: KMeans, quick: functools.partial(KMeans, effort=0.25), THEIRS: cluster.KMeans}
    for file, k in some(_MIDSIZE, options):
        case = Case(f"{file.partition('/')[2]}, k={k}", datasets.features(file), k)
        programs = {name: peers.estimator(kind, k) for name, kind in kinds.items()}
        contests.append(contest(case, programs, options, 3 * options.seeds))
    yield table(f"Default KMeans, mean of {3 * options.seeds} seeds", contests)
    worst = min(ratios(contests, THEIRS))
    yield Target("Midsize tables: speed over scikit-learn, worst case", worst, ">=", 1)


def small(options: Namespace) -> Iterator[Part]:
    X = datasets.planted(300, 2, 3).X
    contests = [default_fits(Case(f"300 x 2, k={k}", X, k), options, 50) for k in (3, 8)]
    yield table("Default KMeans on three groups, mean of 50 seeds", contests)
    yield Target(
        "300 x 2: speed over scikit-learn in the worse case", min(ratios(contests)), ">", 1
    )
