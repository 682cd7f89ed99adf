"""The two algorithms of Feng et al. (2019): their cost falls as they try more candidates."""

import matplotlib.pyplot as plt
import numpy as np

from fastclust import KMeans, KMedian, KMedianPTAS, SubsetKMeans

rng = np.random.default_rng(0)
centers = np.array([[0, 0], [9, 1], [2, 8], [11, 9]])
X = np.vstack([rng.normal(centers.repeat(100, axis=0)), rng.uniform(-40, 50, (10, 2))])
problem = {"n_clusters": 4, "n_outliers": 10, "random_state": 0}

# With polish=False no local search follows, so the cost is that of the algorithm alone.
budgets, counts = [10, 30, 100, 300, 1000], [10, 20, 40, 80, 160]
medians = [KMedianPTAS(**problem, budget=b, polish=False).fit(X) for b in budgets]
subsets = [SubsetKMeans(**problem, n_candidates=n, polish=False).fit(X) for n in counts]

# The theorems need far larger samples. Each fit says which of their premises it missed.
print(*medians[-1].guarantee_["reasons"], *subsets[-1].guarantee_["reasons"], sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
panels = (left, budgets, medians, KMedian), (right, counts, subsets, KMeans)
for ax, sizes, models, search in panels:
    ax.plot(sizes, [model.inertia_ for model in models], "o-", label=type(models[0]).__name__)
    ax.axhline(search(**problem).fit(X).inertia_, color="gray", ls="--", label=search.__name__)
    ax.set_xscale("log")
    ax.set_xticks(sizes, sizes)
    ax.minorticks_off()
    ax.legend()
left.set(title="Algorithm 1: k-median", xlabel="budget", ylabel="sum of distances")
right.set(title="Algorithm 2: k-means", xlabel="n_candidates", ylabel="sum of squared distances")
figure.savefig("two_algorithms.png", dpi=110)
