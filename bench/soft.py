"""GaussianMixture against scikit-learn and FuzzyCMeans against scikit-fuzzy, at 100,000 x 16.

Each pair runs five passes from one start, which shows the agreement, and then with its defaults.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import skfuzzy
from sklearn import mixture

from bench.harness.report import markdown
from bench.harness.timing import race
from fastclust import FuzzyCMeans, GaussianMixture
from fastclust.solvers.soft.gaussians import KINDS, covariance_shape, has_matrices
from fastclust_kernels.arrays import F64

N, D, K, PASSES = 100_000, 16, 20, 5
SPREADS = {"apart": 4.0, "overlapping": 1.0}
"""The standard deviation of the groups' centres; that of the rows around them is 1."""


def _times(ours: Any, theirs: Any, repeats: int) -> tuple[list[Any], Any, Any]:
    ours()  # loads the kernels
    a, b = race({"ours": ours, "theirs": theirs}, repeats).values()
    return [a.seconds, b.seconds, b.seconds / a.seconds], a.result, b.result


def _mixture(X: F64, repeats: int, **options: Any) -> tuple[list[Any], Any, Any]:
    return _times(
        lambda: GaussianMixture(K, **options).fit(X),
        lambda: mixture.GaussianMixture(K, **options).fit(X),
        repeats,
    )


def _same_start(X: F64, centers: F64, repeats: int) -> Iterator[list[Any]]:
    for kind in KINDS:
        precisions = np.ones(covariance_shape(kind, K, D))
        times, ours, theirs = _mixture(
            X, repeats, covariance_type=kind, max_iter=PASSES, tol=0.0, means_init=centers,
            weights_init=np.full(K, 1 / K),
            precisions_init=precisions * np.eye(D) if has_matrices(kind) else precisions,
        )  # fmt: skip
        yield [f"mixture, {kind}", *times, float(abs(ours.means_ - theirs.means_).max())]
    first = FuzzyCMeans(K, init=centers, max_iter=1).fit(X)
    times, ours, theirs = _times(
        lambda: FuzzyCMeans(K, init=first.cluster_centers_, max_iter=PASSES, tol=0.0).fit(X),
        lambda: skfuzzy.cmeans(X.T, K, 2.0, 0.0, PASSES, init=first.membership_.T),
        repeats,
    )
    yield ["fuzzy", *times, float(abs(ours.cluster_centers_ - theirs[0]).max())]


def _defaults(X: F64, repeats: int) -> Iterator[list[Any]]:
    for kind in KINDS:
        times, ours, theirs = _mixture(X, repeats, covariance_type=kind, random_state=0)
        yield [f"mixture, {kind}", *times, -ours.score(X), -theirs.score(X)]
    fuzziness = FuzzyCMeans(K, random_state=0).fit(X).fuzziness_
    times, ours, theirs = _times(
        lambda: FuzzyCMeans(K, random_state=0).fit(X),
        lambda: skfuzzy.cmeans(X.T, K, fuzziness, 0.005, 100, seed=0),
        1,
    )
    yield [f"fuzzy, exponent {fuzziness:g}", *times, ours.objective_ / N, theirs[4][-1] / N]


def main(repeats: int = 1) -> None:
    warnings.simplefilter("ignore")  # five passes do not converge
    rng = np.random.default_rng(0)
    centers, noise = rng.normal(size=(K, D)), rng.normal(size=(N, D))
    groups = centers[rng.integers(K, size=N)]
    header = ["Method", "Ours, s", "Peer, s", "Ratio"]
    print(f"{PASSES} passes from the same start, on overlapping groups:\n")
    rows = _same_start(groups + noise, centers, repeats)
    print(markdown([*header, "Largest difference of centres"], rows))
    for name, spread in SPREADS.items():
        print(f"Defaults, groups {name}. The cost is minus the log density, or the objective:\n")
        rows = _defaults(spread * groups + noise, repeats)
        print(markdown([*header, "Our cost for a row", "Peer's"], rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
