"""From a real table to labelled rows: what the ``fastclust`` command does, for Python."""

# ruff: noqa: E402
from fastclust.support.extras import require

require("pyarrow", "cli")

from fastclust.tables.exploring import Explored, explore_table
from fastclust.tables.fitting import fit_table
from fastclust.tables.labelled import Labelled
from fastclust.tables.model import TableModel
from fastclust.tables.options import ReadOptions, TableError

__all__ = [
    "Explored",
    "Labelled",
    "ReadOptions",
    "TableError",
    "TableModel",
    "explore_table",
    "fit_table",
]
