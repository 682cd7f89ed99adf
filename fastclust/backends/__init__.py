"""The compute seam: all that the engine asks about rows and centres, and who answers it."""

from fastclust.backends.cut import Cut
from fastclust.backends.protocol import Assignment, Backend, Ranking, Sampler

__all__ = ["Assignment", "Backend", "Cut", "Ranking", "Sampler"]
