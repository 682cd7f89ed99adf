"""Why outliers matter: 2% of far rows take a centre from k-means, and two true clusters merge."""

import matplotlib.pyplot as plt
import numpy as np

from fastclust import KMeans, mapped_accuracy
from fastclust.plots import color

rng = np.random.default_rng(3)
classes = np.repeat([0, 1, 2, 3], [700, 500, 400, 200])
inliers = np.array([[0, 0], [7, 1], [2.5, 6], [9.5, 7]])[classes] + rng.normal(size=(1800, 2))
outliers = np.c_[rng.uniform(16, 42, 36), rng.uniform(-8, 16, 36)]
X = np.vstack([inliers, outliers])

plain = KMeans(4, random_state=0).fit(X)
trimmed = KMeans(4, n_outliers=0.02, random_state=0).fit(X)  # labels the farthest 2% as -1

figure, axes = plt.subplots(1, 2, figsize=(8, 2.7), layout="constrained")
for ax, model, name in zip(axes, (plain, trimmed), ("", ", n_outliers=0.02"), strict=True):
    kept, accuracy = model.labels_ >= 0, mapped_accuracy(classes, model.labels_[:1800])
    ax.scatter(*X[kept].T, 7, [color(label) for label in model.labels_[kept]], linewidths=0)
    ax.plot(*X[~kept].T, "x", ms=4, color=color(-1))
    ax.plot(*model.cluster_centers_.T, "o", ms=7, mfc="white", mec="black", mew=1.5)
    ax.set(title=f"KMeans(4{name})", xticks=[], yticks=[], aspect="equal")
    ax.set_xlabel(f"{accuracy:.1%} of the inliers are in the right cluster")
figure.savefig("outliers.png", dpi=110)
