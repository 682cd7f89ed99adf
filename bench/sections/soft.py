"""``GaussianMixture`` against scikit-learn, and ``FuzzyCMeans`` against scikit-fuzzy.

Each pair runs five passes from one start, which shows the agreement, and then with its defaults.
"""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import mixture

from bench.harness import peers
from bench.harness.cases import rows_at_scale
from bench.harness.report import Chart, Part, Row, Table, Target
from bench.harness.timing import race
from fastclust import FuzzyCMeans, GaussianMixture
from fastclust.solvers.soft.gaussians import KINDS, covariance_shape, has_matrices
from fastclust_kernels.arrays import F64

D, K, PASSES = 16, 20, 5
SPREADS = {"apart": 4.0, "overlapping": 1.0}
"""The standard deviation of the groups' centres; that of the rows around them is 1."""
_GAIN, _DIFFERENCE = "times as fast", "largest difference of centres"
_COSTS = ("our cost for a row", "the peer's")


def _pair(
    method: str, ours: Callable[[], Any], theirs: Callable[[], Any], options: Namespace
) -> tuple[Row, Any, Any]:
    """The two programs' times, and their results."""
    ours()  # loads the kernels
    a, b = race(
        {"ours": ours, "theirs": theirs}, options.repeats, patience=options.patience
    ).values()
    row = {"method": method, "our seconds": a.seconds, "the peer's seconds": b.seconds}
    return row | {_GAIN: b.seconds / a.seconds}, a.result, b.result


def _mixtures(X: F64, kind: str, options: Namespace, **parameters: Any) -> tuple[Row, Any, Any]:
    return _pair(
        f"mixture, {kind}",
        lambda: GaussianMixture(K, covariance_type=kind, **parameters).fit(X),
        lambda: mixture.GaussianMixture(K, covariance_type=kind, **parameters).fit(X),
        options,
    )


def _same_start(X: F64, centers: F64, options: Namespace) -> Iterator[Row]:
    for kind in KINDS:
        precisions = np.ones(covariance_shape(kind, K, D))
        row, ours, theirs = _mixtures(
            X, kind, options, max_iter=PASSES, tol=0.0, means_init=centers,
            weights_init=np.full(K, 1 / K),
            precisions_init=precisions * np.eye(D) if has_matrices(kind) else precisions,
        )  # fmt: skip
        yield row | {_DIFFERENCE: abs(ours.means_ - theirs.means_).max()}
    if skfuzzy := peers.installed("skfuzzy"):
        first = FuzzyCMeans(K, init=centers, max_iter=1).fit(X)
        row, ours, theirs = _pair(
            "fuzzy",
            lambda: FuzzyCMeans(K, init=first.cluster_centers_, max_iter=PASSES, tol=0.0).fit(X),
            lambda: skfuzzy.cmeans(X.T, K, 2.0, 0.0, PASSES, init=first.membership_.T),
            options,
        )
        yield row | {_DIFFERENCE: abs(ours.cluster_centers_ - theirs[0]).max()}


def _defaults(X: F64, options: Namespace) -> Iterator[Row]:
    for kind in KINDS:
        row, ours, theirs = _mixtures(X, kind, options, random_state=0)
        yield row | dict(zip(_COSTS, (-ours.score(X), -theirs.score(X)), strict=True))
    if skfuzzy := peers.installed("skfuzzy"):
        fuzziness = FuzzyCMeans(K, random_state=0).fit(X).fuzziness_
        row, ours, theirs = _pair(
            f"fuzzy, exponent {fuzziness:g}",
            lambda: FuzzyCMeans(K, random_state=0).fit(X),
            lambda: skfuzzy.cmeans(X.T, K, fuzziness, 0.005, 100, seed=0),
            options,
        )
        yield row | dict(
            zip(_COSTS, (ours.objective_ / len(X), theirs[4][-1] / len(X)), strict=True)
        )


def soft(options: Namespace) -> Iterator[Part]:
    warnings.simplefilter("ignore")  # five passes do not converge, and fuzzy centres merge
    rng, n = np.random.default_rng(0), rows_at_scale(100_000, 25 * K, options)
    centers, noise = rng.normal(size=(K, D)), rng.normal(size=(n, D))
    groups, defaults = centers[rng.integers(K, size=n)], []
    rows = list(_same_start(groups + noise, centers, options))
    yield Table(f"{PASSES} passes from the same start, {n:,} x {D}, overlapping groups", rows)
    for name, spread in SPREADS.items():
        rows = list(_defaults(spread * groups + noise, options))
        yield Table(f"Defaults, groups {name}", rows, Chart("method", _GAIN), digits=5)
        defaults += rows
    yield "The cost is minus the log density, or the fuzzy objective."
    caveat = "" if peers.installed("skfuzzy") else "absent: skfuzzy"
    gain = min(row[_GAIN] for row in defaults)
    excess = max(row[_COSTS[0]] / row[_COSTS[1]] for row in defaults)
    yield Target("Soft clustering: speed over the peer, worst case", gain, ">=", 3, caveat)
    yield Target("Soft clustering: cost over the peer's, worst case", excess, "<=", 1, caveat)
