"""A product quantiser: each slice of a vector is stored as the number of its nearest centre."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from fastclust import GroupedKMeans

vectors = load_digits().data.astype(np.float32)  # 64 pixels each; embeddings work the same way
X, new = vectors[200:], vectors[:200]


def sliced(rows, count):
    """A view of shape (slices, rows, columns of a slice)."""
    return rows.reshape(len(rows), count, -1).transpose(1, 0, 2)


pictures, errors = {"256 bytes": new}, []
for count in 16, 8, 4:
    model = GroupedKMeans(256, random_state=0).fit(sliced(X, count))
    codes = model.predict(sliced(new, count)).T.astype(np.uint8, order="C")

    # A slice with fewer than 256 distinct rows has NaN for the rest. Repeat its first centre there.
    centers = model.cluster_centers_
    codebooks = np.where(np.isnan(centers), centers[:, :1], centers)

    decoded = codebooks[np.arange(count), codes].reshape(new.shape)
    errors.append(np.mean((decoded - new) ** 2) / new.var())
    pictures[f"{count} bytes\nerror {errors[-1]:.1%}"] = decoded

figure, rows = plt.subplots(len(pictures), figsize=(8, 3), layout="compressed")
for axes, (label, digits) in zip(rows, pictures.items(), strict=True):
    axes.imshow(np.hstack(digits[:10].reshape(10, 8, 8)), "Greys")
    axes.set_ylabel(label, rotation=0, ha="right", va="center")
    axes.set(xticks=[], yticks=[])
figure.savefig("quantiser.png", dpi=110)
