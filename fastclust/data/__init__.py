"""Where the rows are. Everything above this package sees only ``Data`` and ``Block``."""

from fastclust.data.base import UNIT_WEIGHTS, Block, Data
from fastclust.data.intake import as_data, as_matrix, header_of
from fastclust.data.memory import InMemory

__all__ = ["UNIT_WEIGHTS", "Block", "Data", "InMemory", "as_data", "as_matrix", "header_of"]
