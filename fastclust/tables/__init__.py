"""From a real table to labelled rows: what the ``fastclust`` command does, for Python."""

import importlib
from typing import TYPE_CHECKING, Any

from fastclust.support.extras import require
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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
