"""From a folder of Parquet shards to an inverted-file index, and a search in it."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from fastclust import KMeans, index_centers, open_rows

# Patches of a photograph stand in for embeddings.
patches = extract_patches_2d(
    load_sample_image("china.jpg"), (4, 4), max_patches=24_300, random_state=0
)
queries, *parts = np.split(patches.reshape(-1, 48).astype(np.float16), range(300, 24_300, 2000))
Path("shards").mkdir(exist_ok=True)
for number, part in enumerate(parts):
    vectors = pa.FixedSizeListArray.from_arrays(part.ravel(), 48)
    pq.write_table(pa.table({"embedding": vectors}), f"shards/part-{number}.parquet")

X = open_rows("shards")
centers = index_centers(X, 256, random_state=0)

# A query reads only the lists of its nearest centres.
quantizer = KMeans.from_centers(centers)
lists, (_, probed) = quantizer.predict(X), quantizer.nearest_centers(queries[:1], 4)
rows = np.flatnonzero(np.isin(lists, probed))
best = rows[np.linalg.norm(X[rows] - queries[0].astype(np.float32), axis=1).argmin()]
file, row = X.locate(best)
print(f"Read {len(rows)} of {len(X):,} rows. The nearest is row {row} of {file.name}.")

# Which share of each query's ten true neighbours lies in the lists that it reads?
_, neighbours = KMeans.from_centers(X[:]).nearest_centers(queries, 10)
figure, ax = plt.subplots(figsize=(5, 3), layout="constrained")
read_for_90 = {}
for name, model in {
    "index_centers": quantizer,
    "KMeans": KMeans(256, random_state=0).fit(X),
}.items():
    lists, (_, probed) = model.predict(X), model.nearest_centers(queries, 12)
    recall = (lists[neighbours][:, :, None] == probed[:, None]).cumsum(axis=2).mean(axis=(0, 1))
    read = np.bincount(lists, minlength=256)[probed].cumsum(axis=1).mean(axis=0)
    read_for_90[name] = np.interp(0.9, recall, read)
    ax.semilogx(read, 100 * recall, "o-", label=name)
ax.set(title="Reading 1 to 12 lists", xlabel="rows read", ylabel="neighbours found, %")
ax.legend()
figure.savefig("vector_index.png", dpi=110)
