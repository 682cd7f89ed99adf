"""The two tables of Sai et al. (2024) beside ours, and a gallery of the methods by shapes.

The paper is doi:10.38124/ijisrt/IJISRT24OCT1507. It gives no noise, seed or scaling; the settings
in ``paper_sets`` are ones under which scikit-learn gives its figures.
"""

import functools
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

import fastclust
from bench.datasets import shapes
from bench.harness.report import Part, Row, Table, Target
from bench.harness.timing import race
from fastclust import mapped_accuracy
from fastclust.support.extras import require


class Method(NamedTuple):
    """A row of the paper's tables. Each pair is for circles, then moons."""

    title: str
    estimator: str
    parameters: dict
    accuracy: tuple[float, float] | None = None
    seconds: tuple[float, float] | None = None
    on_rbf_rows: bool = False

    def labels(self, X, k, seed=0):
        model = getattr(fastclust, self.estimator)(k, random_state=seed, **self.parameters)
        return model.fit_predict(rbf_kernel(X, gamma=1.0) if self.on_rbf_rows else X)


_LLOYD, _PLAIN = {"algorithm": "lloyd"}, {"affinity": "nearest_neighbors"}
METHODS = [
    Method(
        "Standard k-means", "KMeans", _LLOYD | {"init": "random"}, (0.5, 0.8467), (0.0086, 0.0096)
    ),
    Method("k-means++", "KMeans", _LLOYD, (0.5033, 0.8467), (0.009, 0.0119)),
    Method("Simulated annealing", "AnnealedKMeans", {}, (0.5033, 0.8467), (4.848, 4.9387)),
    Method("Bisecting", "BisectingKMeans", {}, (0.5033, 0.8467), (0.0137, 0.0102)),
    Method("Constraint-based", "ConstrainedKMeans", {}, (0.5, 0.8467), (0.0029, 0.0023)),
    Method(
        "Spectral, 10 neighbours", "SpectralClustering", _PLAIN, (1.0, 0.9733), (0.0649, 0.0405)
    ),
    Method("k-means on RBF rows", "KMeans", {}, (0.5067, 0.87), (0.0521, 0.0341), on_rbf_rows=True),
    Method("Gaussian mixture", "GaussianMixture", {}, (0.5033, 0.8467), (0.1077, 0.0049)),
    Method("Mini-batch", "MiniBatchKMeans", {}, (0.5133, 0.8467), (0.0176, 0.0085)),
    Method("Fuzzy c-means", "FuzzyCMeans", {"fuzziness": 2.0}, (0.5, 0.85), (0.0882, 0.0029)),
    Method("Genetic", "GeneticKMeans", {}, (0.5, 0.8467), (0.7073, 0.7177)),
    Method("Spectral", "SpectralClustering", {}),
    Method("Kernel k-means", "KernelKMeans", {}),
]


def paper_sets():
    sets = {
        "circles": make_circles(300, noise=0.05, factor=0.5, random_state=42),
        "moons": make_moons(300, noise=0.1, random_state=42),
    }
    return {name: (StandardScaler().fit_transform(X), y) for name, (X, y) in sets.items()}


def _beside(method: Method, theirs: tuple[float, float] | None, ours: dict[str, float]) -> Row:
    row: Row = {"method": method.title}
    for (name, figure), published in zip(ours.items(), theirs or (None, None), strict=True):
        row |= {f"{name}, paper": published, f"{name}, ours": figure}
    return row


def _tables(options: Namespace) -> Iterator[Part]:
    accuracy, seconds, sets = [], [], paper_sets()
    for method in METHODS:
        fits = {name: functools.partial(method.labels, X, 2) for name, (X, _) in sets.items()}
        runs = race(fits, max(2, options.repeats), rest=0)
        scores = {name: mapped_accuracy(y, runs[name].result) for name, (_, y) in sets.items()}
        accuracy.append(_beside(method, method.accuracy, scores))
        seconds.append(_beside(method, method.seconds, {name: runs[name].seconds for name in sets}))
    yield Table("Mapped accuracy", accuracy)
    yield Table("Seconds", seconds)
    yield 'The paper calls k-means on the rows of the RBF matrix "kernel k-means".'
    yield "Its times come from another machine. Ours are the least of the repeats."
    worst = min(row["moons, ours"] - row["moons, paper"] for row in accuracy if row["moons, paper"])
    yield Target("Moons: our accuracy less the paper's, worst method", worst, ">=", -0.01)
    defaults = [
        row[f"{name}, ours"] for row in accuracy if not row["moons, paper"] for name in sets
    ]
    yield Target("Default spectral and kernel k-means: least accuracy", min(defaults), ">=", 0.97)


def _draw_gallery(path: Path) -> None:
    rng = np.random.default_rng(0)
    sets = paper_sets() | {
        "spirals": shapes.spirals(rng, 1500),
        "polygons": shapes.polygons(rng),
        "tiles": shapes.tiles(rng),
        "worms in noise": shapes.with_noise(rng, *shapes.worms(rng, 1500)),
    }
    figure = require("matplotlib.figure", "plot").Figure(
        (1.5 * len(sets), 1.3 * len(METHODS)), layout="constrained"
    )
    for method, line in zip(METHODS, figure.subplots(len(METHODS), len(sets)), strict=True):
        line[0].set_ylabel(method.title.replace(", ", ",\n").replace(" on ", " on\n"), fontsize=8)
        for (name, (X, y)), axes in zip(sets.items(), line, strict=True):
            labels = method.labels(X, int(y.max()) + 1)
            axes.scatter(*X.T, c=labels, s=3, linewidths=0, cmap="tab10", vmin=0, vmax=10)
            score = mapped_accuracy(y[y >= 0], labels[y >= 0])
            axes.text(0.02, 0.02, f"{score:.2f}", transform=axes.transAxes, fontsize=8)
            axes.set(xticks=[], yticks=[], title=name if method is METHODS[0] else "")
            axes.margins(0.12)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90, metadata={"Software": None})
    # Few colours are in use, and a palette makes the file a third of the size.
    require("PIL.Image", "plot").open(path).convert("RGB").quantize(64).save(path, optimize=True)


def paper(options: Namespace) -> Iterator[Part]:
    yield from _tables(options)
    path = options.gallery or options.out / "gallery.png"
    _draw_gallery(path)
    yield f"The gallery is in {path}."
