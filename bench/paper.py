"""The two tables of Sai et al. (2024) beside ours, and a gallery of the methods by shapes.

The paper is doi:10.38124/ijisrt/IJISRT24OCT1507. It gives no noise, seed or scaling; the settings
in ``paper_sets`` are ones under which scikit-learn gives its figures.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

import fastclust
from bench import shapes
from bench.harness.report import markdown
from bench.harness.timing import race
from fastclust import mapped_accuracy
from fastclust.support.extras import require

GALLERY = Path(__file__).resolve().parents[1] / "docs" / "gallery.png"


class Row(NamedTuple):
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
ROWS = [
    Row("Standard k-means", "KMeans", _LLOYD | {"init": "random"}, (0.5, 0.8467), (0.0086, 0.0096)),
    Row("k-means++", "KMeans", _LLOYD, (0.5033, 0.8467), (0.009, 0.0119)),
    Row("Simulated annealing", "AnnealedKMeans", {}, (0.5033, 0.8467), (4.848, 4.9387)),
    Row("Bisecting", "BisectingKMeans", {}, (0.5033, 0.8467), (0.0137, 0.0102)),
    Row("Constraint-based", "ConstrainedKMeans", {}, (0.5, 0.8467), (0.0029, 0.0023)),
    Row("Spectral, 10 neighbours", "SpectralClustering", _PLAIN, (1.0, 0.9733), (0.0649, 0.0405)),
    Row("k-means on RBF rows", "KMeans", {}, (0.5067, 0.87), (0.0521, 0.0341), on_rbf_rows=True),
    Row("Gaussian mixture", "GaussianMixture", {}, (0.5033, 0.8467), (0.1077, 0.0049)),
    Row("Mini-batch", "MiniBatchKMeans", {}, (0.5133, 0.8467), (0.0176, 0.0085)),
    Row("Fuzzy c-means", "FuzzyCMeans", {"fuzziness": 2.0}, (0.5, 0.85), (0.0882, 0.0029)),
    Row("Genetic", "GeneticKMeans", {}, (0.5, 0.8467), (0.7073, 0.7177)),
    Row("Spectral", "SpectralClustering", {}),
    Row("Kernel k-means", "KernelKMeans", {}),
]


def paper_sets():
    sets = {
        "circles": make_circles(300, noise=0.05, factor=0.5, random_state=42),
        "moons": make_moons(300, noise=0.1, random_state=42),
    }
    return {name: (StandardScaler().fit_transform(X), y) for name, (X, y) in sets.items()}


def _beside(theirs, ours):
    pairs = zip(theirs or (None, None), ours, strict=True)
    return ["" if value is None else f"{value:.4f}" for pair in pairs for value in pair]


def tables():
    accuracy, seconds, sets = [], [], paper_sets()
    for row in ROWS:
        runs = race({name: partial(row.labels, X, 2) for name, (X, _) in sets.items()}, rest=0)
        scores = [mapped_accuracy(y, runs[name].result) for name, (_, y) in sets.items()]
        accuracy.append([row.title, *_beside(row.accuracy, scores)])
        seconds.append([row.title, *_beside(row.seconds, [run.seconds for run in runs.values()])])
    columns = [f"{name.capitalize()}, {whose}" for name in sets for whose in ("paper", "ours")]
    print(markdown(["Accuracy", *columns], accuracy))
    print(markdown(["Seconds", *columns], seconds))
    print('The paper calls k-means on the rows of the RBF matrix "kernel k-means".')
    print("Its times come from another machine. Ours are the least of three fits.")


def gallery(path):
    rng = np.random.default_rng(0)
    sets = paper_sets() | {
        "spirals": shapes.spirals(rng, 1500),
        "polygons": shapes.polygons(rng),
        "tiles": shapes.tiles(rng),
        "worms in noise": shapes.with_noise(rng, *shapes.worms(rng, 1500)),
    }
    figure = require("matplotlib.figure", "plot").Figure(
        (1.5 * len(sets), 1.3 * len(ROWS)), layout="constrained"
    )
    for row, line in zip(ROWS, figure.subplots(len(ROWS), len(sets)), strict=True):
        line[0].set_ylabel(row.title.replace(", ", ",\n").replace(" on ", " on\n"), fontsize=8)
        for (name, (X, y)), axes in zip(sets.items(), line, strict=True):
            labels = row.labels(X, int(y.max()) + 1)
            axes.scatter(*X.T, c=labels, s=3, linewidths=0, cmap="tab10", vmin=0, vmax=10)
            score = mapped_accuracy(y[y >= 0], labels[y >= 0])
            axes.text(0.02, 0.02, f"{score:.2f}", transform=axes.transAxes, fontsize=8)
            axes.set(xticks=[], yticks=[], title=name if row is ROWS[0] else "")
            axes.margins(0.12)
    figure.savefig(path, dpi=90, metadata={"Software": None})
    # Few colours are in use, and a palette makes the file a third of the size.
    require("PIL.Image", "plot").open(path).convert("RGB").quantize(64).save(path, optimize=True)
    print(f"The gallery is in {path}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.paper", description=__doc__)
    parser.add_argument("--gallery", type=Path, default=GALLERY, help="where to draw it (PNG)")
    path = parser.parse_args().gallery
    tables()
    gallery(path)
