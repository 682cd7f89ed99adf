"""Which back end computes with which rows."""

from fastclust.backends.boundary import Rereading
from fastclust.backends.cpu.any_metric import AnyMetric
from fastclust.backends.cpu.dense import Dense
from fastclust.backends.cpu.soft import SoftOnCpu
from fastclust.backends.cpu.sparse import Sparse
from fastclust.backends.protocol import Backend
from fastclust.backends.soft import SoftBackend
from fastclust.data import Data
from fastclust.metrics import Metric
from fastclust.metrics.euclidean import Euclidean
from fastclust.metrics.sparse import SparseEuclidean

_SPECIALISED: dict[type[Metric], type[AnyMetric]] = {Euclidean: Dense, SparseEuclidean: Sparse}


def backend_in_memory(metric: Metric) -> Backend:
    return _SPECIALISED.get(type(metric), AnyMetric)(metric)


def backend_for(data: Data, metric: Metric) -> Backend:
    backend = backend_in_memory(metric)
    return Rereading(backend) if data.rereads else backend


def soft_backend_for(data: Data) -> SoftBackend:
    """So far one back end serves every form of dense rows."""
    return SoftOnCpu()
