"""The input's own columns, as they come back beside the labels."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from fastclust.tables.read.scan import Scan
from fastclust.tables.read.table import Block, PandasType, distinct
from fastclust.tables.write.output import defused_cells


class InputCells:
    """A frame's index if it is no column, and then all columns."""

    def __init__(self, scan: Scan, added: Sequence[str], as_text: bool) -> None:
        self._scan, table = scan, scan.table
        # What was text in a workbook or a frame must not become a formula in a CSV file.
        self._defuses = as_text and table.is_typed
        index = distinct(table.row_labels.names, [*table.names, *added]) if table.row_labels else []
        self.names = [*index, *table.names]
        (header,) = self._as_written([pa.array([*index, *table.header])])
        self.header: list[str] = header.to_pylist()
        self.pandas_types: dict[int, PandasType] = {
            len(index) + j: kind for j, kind in table.pandas_types.items()
        }

    def _as_written(self, columns: list[pa.Array]) -> list[pa.Array]:
        return list(map(defused_cells, columns)) if self._defuses else columns

    def blocks(self) -> Iterator[Block]:
        labels = self._scan.table.row_labels
        for rows, block in zip(self._scan.slices(), self._scan.read_again(), strict=True):
            index = labels.cells(rows) if labels else []
            yield block._replace(columns=self._as_written([*index, *block.columns]))
