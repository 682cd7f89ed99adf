"""Clustering with outliers: choose k centres and leave out the m rows that fit worst."""

from typing import TYPE_CHECKING

from fastclust.support.forks import watch_forks
from fastclust.support.lazy import lazy_names

if TYPE_CHECKING:
    from fastclust.data.shards import open_rows as open_rows
    from fastclust.estimators.annealed import AnnealedKMeans as AnnealedKMeans
    from fastclust.estimators.bisecting import BisectingKMeans as BisectingKMeans
    from fastclust.estimators.constrained import ConstrainedKMeans as ConstrainedKMeans
    from fastclust.estimators.detector import ClusterOutlierDetector as ClusterOutlierDetector
    from fastclust.estimators.functions import k_means as k_means
    from fastclust.estimators.functions import kmeans_plusplus as kmeans_plusplus
    from fastclust.estimators.fuzzy import FuzzyCMeans as FuzzyCMeans
    from fastclust.estimators.genetic import GeneticKMeans as GeneticKMeans
    from fastclust.estimators.grouped import GroupedKMeans as GroupedKMeans
    from fastclust.estimators.index import index_centers as index_centers
    from fastclust.estimators.kernel import KernelKMeans as KernelKMeans
    from fastclust.estimators.kmeans import KMeans as KMeans
    from fastclust.estimators.kmedian import KMedian as KMedian
    from fastclust.estimators.kmedoids import KMedoids as KMedoids
    from fastclust.estimators.minibatch import MiniBatchKMeans as MiniBatchKMeans
    from fastclust.estimators.mixture import GaussianMixture as GaussianMixture
    from fastclust.estimators.ptas import KMedianPTAS as KMedianPTAS
    from fastclust.estimators.spectral import SpectralClustering as SpectralClustering
    from fastclust.estimators.subset_kmeans import SubsetKMeans as SubsetKMeans
    from fastclust.evaluation.bound import lower_bound as lower_bound
    from fastclust.evaluation.cost import trimmed_cost as trimmed_cost
    from fastclust.evaluation.exploration import explore as explore
    from fastclust.evaluation.scores import mapped_accuracy as mapped_accuracy
    from fastclust.evaluation.silhouette import silhouette_score as silhouette_score
    from fastclust.outliers.tight_groups import TightGroupWarning as TightGroupWarning
    from fastclust.persistence.models import load as load
    from fastclust.persistence.models import save as save
    from fastclust.support.compiling import precompile as precompile

__version__ = "0.3.0"

# Names load on first use, so that the command can answer without importing Numba.
_HOMES = {
    "AnnealedKMeans": "estimators.annealed",
    "BisectingKMeans": "estimators.bisecting",
    "ClusterOutlierDetector": "estimators.detector",
    "ConstrainedKMeans": "estimators.constrained",
    "FuzzyCMeans": "estimators.fuzzy",
    "GaussianMixture": "estimators.mixture",
    "GeneticKMeans": "estimators.genetic",
    "KMeans": "estimators.kmeans",
    "KMedian": "estimators.kmedian",
    "KMedianPTAS": "estimators.ptas",
    "MiniBatchKMeans": "estimators.minibatch",
    "KernelKMeans": "estimators.kernel",
    "SpectralClustering": "estimators.spectral",
    "k_means": "estimators.functions",
    "index_centers": "estimators.index",
    "kmeans_plusplus": "estimators.functions",
    "silhouette_score": "evaluation.silhouette",
    "mapped_accuracy": "evaluation.scores",
    "load": "persistence.models",
    "save": "persistence.models",
    "TightGroupWarning": "outliers.tight_groups",
    "explore": "evaluation.exploration",
    "GroupedKMeans": "estimators.grouped",
    "KMedoids": "estimators.kmedoids",
    "SubsetKMeans": "estimators.subset_kmeans",
    "lower_bound": "evaluation.bound",
    "open_rows": "data.shards",
    "precompile": "support.compiling",
    "trimmed_cost": "evaluation.cost",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
watch_forks()
