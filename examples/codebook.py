"""A codebook for vectors, used as an index: a query reads only the rows of its nearest centres."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import cosine_similarity

from fastclust import KMeans

vectors = load_digits().data.astype(np.float32)  # 64 pixels each; embeddings work the same way
X, queries = vectors[200:], vectors[:200]

codebook = KMeans(48, metric="cosine", random_state=0).fit(X)
_, nearest = codebook.nearest_centers(queries, 8)

# Which share of each query's ten true neighbours lies in the clusters that it reads?
neighbours = np.argsort(-cosine_similarity(queries, X))[:, :10]
found = codebook.labels_[neighbours][:, :, None] == nearest[:, None, :]
recall = found.cumsum(axis=2).mean(axis=(0, 1))
read = np.bincount(codebook.labels_)[nearest].cumsum(axis=1).mean(axis=0) / len(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
tiles = np.pad(codebook.cluster_centers_.reshape(6, 8, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])
left.imshow(np.block([list(row) for row in tiles]), "Greys")
left.set(title="The 48 centres", xticks=[], yticks=[])
right.plot(100 * read, 100 * recall, "o-")
right.set(title="Reading 1 to 8 clusters", xlabel="rows read, %", ylabel="neighbours found, %")
figure.savefig("codebook.png", dpi=110)
