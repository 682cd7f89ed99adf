"""From a real table to labelled rows: what the ``fastclust`` command does, for Python."""

from typing import TYPE_CHECKING

from fastclust.support.extras import require
from fastclust.support.lazy import lazy_names
from fastclust.tables.options import ReadOptions, TableError

if TYPE_CHECKING:
    from fastclust.tables.exploring import Explored, explore_table
    from fastclust.tables.fitting import fit_table
    from fastclust.tables.labelled import Labelled
    from fastclust.tables.model import TableModel

require("pyarrow", "cli")

# These load on first use, so that the command can check its options without the slow imports.
_HOMES = {
    "Explored": "exploring",
    "explore_table": "exploring",
    "fit_table": "fitting",
    "Labelled": "labelled",
    "TableModel": "model",
}
__all__ = [
    "Explored",
    "Labelled",
    "ReadOptions",
    "TableError",
    "TableModel",
    "explore_table",
    "fit_table",
]
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
