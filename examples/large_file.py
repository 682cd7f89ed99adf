"""Cluster a file without loading it. Raise BLOCKS, and it may be larger than your memory."""

import matplotlib.pyplot as plt
import numpy as np

from fastclust import KMeans
from fastclust.plots import plot_projection, plot_sizes

BLOCKS, ROWS, COLUMNS = 10, 50_000, 16  # 3.2 MB in each block

rng = np.random.default_rng(0)
centers = rng.normal(0, 3, (5, COLUMNS))
with open("rows.bin", "wb") as file:
    for number in range(BLOCKS):  # sorted by cluster, which would mislead a fit of the first rows
        block = rng.normal(centers[5 * number // BLOCKS], 1, (ROWS, COLUMNS))
        block[::100] = rng.uniform(-30, 30, (ROWS // 100, COLUMNS))  # 1% outliers
        block.astype(np.float32).tofile(file)

X = np.memmap("rows.bin", np.float32, "r").reshape(-1, COLUMNS)  # or np.load(..., mmap_mode="r")
model = KMeans(5, n_outliers=0.01, random_state=0).fit(X)
print(f"{(model.labels_[::100] == -1).sum():,} of the {len(X) // 100:,} outliers were found.")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
sample = rng.integers(len(X), size=5000)
plot_projection(X[sample], model.labels_[sample], ax=left)
plot_sizes(model.labels_, ax=right)
figure.savefig("large_file.png", dpi=110)
