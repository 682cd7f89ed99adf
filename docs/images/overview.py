"""Draw overview.png from generated data: ``python docs/images/overview.py``."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fastclust import KMeans
from fastclust.plots import color

rng = np.random.default_rng(3)
centers = np.array([[0, 0], [7, 1], [2.5, 6], [9.5, 7]])
rows = np.repeat(centers, [700, 500, 400, 200], axis=0) + rng.normal(size=(1800, 2))
junk = np.c_[rng.uniform(16, 42, 36), rng.uniform(-8, 16, 36)]
X = np.r_[rows, junk]

figure = Figure((8, 2.5), layout="constrained")
for ax, n_outliers, title in zip(
    figure.subplots(1, 2),
    (0, 0.02),
    ("KMeans(4): junk takes a centre", "KMeans(4, n_outliers=0.02)"),
    strict=True,
):
    model = KMeans(4, n_outliers=n_outliers, random_state=0).fit(X)
    kept = model.labels_ >= 0
    ranks = np.argsort(np.argsort(model.cluster_centers_[:, 0]))
    ax.scatter(*X[kept].T, 7, [color(ranks[j]) for j in model.labels_[kept]], linewidths=0)
    ax.plot(*X[~kept].T, "x", ms=4, mew=0.9, color=color(-1))
    ax.plot(*model.cluster_centers_.T, "o", ms=7, mfc="white", mec="black", mew=1.5)
    ax.set(title=title, xticks=[], yticks=[], aspect="equal")
    ax.spines[:].set_color("#cccccc")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110, metadata={"Software": None})
