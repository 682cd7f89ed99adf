"""The input's own columns, as they come back beside the labels."""

import functools
from collections.abc import Iterator, Sequence

import pyarrow as pa

from fastclust.tables.read.scan import Scan
from fastclust.tables.read.table import Block, PandasType, distinct
from fastclust.tables.write.output import Joined, defused_cells


class InputCells:
    """A frame's index if it is no column, or each row's file; then the columns not ``omitted``."""

    def __init__(
        self, scan: Scan, added: Sequence[str], as_text: bool, omitted: Sequence[int] = ()
    ) -> None:
        self._scan, table = scan, scan.table
        kept = self._kept = sorted(set(range(len(table.names))) - set(omitted))
        # What was text in a workbook or a frame must not become a formula in a CSV file.
        self._defuses = as_text and table.is_typed
        index = distinct(table.row_labels.names, [*table.names, *added]) if table.row_labels else []
        self.names = [*index, *(table.names[j] for j in kept)]
        (header,) = self._as_written([pa.array([*index, *(table.header[j] for j in kept)])])
        self.header: list[str] = header.to_pylist()
        self.pandas_types: dict[int, PandasType] = {
            len(index) + at: table.pandas_types[j]
            for at, j in enumerate(kept)
            if j in table.pandas_types
        }

    def _as_written(self, columns: list[pa.Array]) -> list[pa.Array]:
        return list(map(defused_cells, columns)) if self._defuses else columns

    def blocks(self, delimiter: str | None = None) -> Iterator[Block]:
        """Yield the cells. For text with a ``delimiter``, they may come as ``Joined``."""
        table, read = self._scan.table, None
        if delimiter and table.read_joined and len(self._kept) == len(table.names):
            read = functools.partial(table.read_joined, delimiter)
        for rows, block in zip(self._scan.slices(), self._scan.read_again(read), strict=True):
            if len(block.columns) < len(table.names):
                yield block._replace(columns=[Joined(*block.columns)])
                continue
            index = table.row_labels.cells(rows) if table.row_labels else []
            columns = [*index, *(block.columns[j] for j in self._kept)]
            yield block._replace(columns=self._as_written(columns))
