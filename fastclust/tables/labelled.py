"""A table with its labels, and the forms in which it can be handed on."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import narwhals as nw
import numpy as np
import pyarrow as pa

from fastclust.support.atomic import PathLike, replacing, same_file
from fastclust.tables.options import TableError
from fastclust.tables.phases import phase
from fastclust.tables.read.scan import Scan
from fastclust.tables.read.table import Block, distinct
from fastclust.tables.spool import scratch
from fastclust.tables.write import output
from fastclust.tables.write.output import defused, defused_cells
from fastclust.tables.write.report import overview, render
from fastclust.tables.write.summary import as_text, summarise
from fastclust_kernels.arrays import F64, I32, I64, Bools

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fastclust.tables.model import TableModel

ADDED = ("cluster", "nearest_cluster", "distance", "outlier_column")


class Scores(NamedTuple):
    nearest: I32
    distances: F64
    rows_with_holes: int
    rows_without_cells: int
    rows_far_beyond: int


class Labelled:
    """The result of ``fit_table`` and of ``TableModel.predict``. Print it for a summary.

    Attributes
    ----------
    model : TableModel
    labels : ndarray of shape (n_rows,)
        Each row's cluster, or -1 for an outlier. Cluster 0 was the largest in the fit.
    nearest : ndarray of shape (n_rows,)
        Each row's cluster, for outliers too.
    distances : ndarray of shape (n_rows,)
        How badly each row fits, in scaled units; NaN if it has none of the columns used.
    summary : dict
        What was read, used and found, in JSON's types.
    """

    def __init__(
        self,
        model: "TableModel",
        scan: Scan,
        positions: list[int],
        scores: Scores,
        dropped: Bools,
        left_out: dict[str, str],
    ) -> None:
        self.model, self.scan, self.positions = model, scan, positions
        self.scores, self.left_out = scores, left_out
        self.nearest, self.distances = scores.nearest, scores.distances
        self.labels: I32 = scratch(scan.n_rows, np.int32)
        self.labels[:] = self.nearest
        self.labels[dropped] = -1
        self.added = distinct(ADDED, scan.table.names)

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        return summarise(self)

    def __repr__(self) -> str:
        return as_text(self.summary)

    def culprits(self, values: F64, rows: I64) -> I64:
        """Return the column in which each of some rows strays most from its nearest centre."""
        gaps = self.model.scaling.apply(values) - self.model.scaled_centers[self.nearest[rows]]
        return np.asarray(np.nan_to_num(np.abs(gaps), nan=-1.0).argmax(axis=1))

    def _additions(self, names: list[str]) -> Iterator[list[pa.Array]]:
        for rows, values in self.scan.blocks(self.positions):
            outliers = self.labels[rows] < 0
            culprit = np.zeros(len(values), np.int64)
            culprit[outliers] = self.culprits(values[outliers], rows.start + outliers.nonzero()[0])
            yield [
                pa.array(self.labels[rows]),
                pa.array(self.nearest[rows]),
                pa.array(self.distances[rows], from_pandas=True),
                pa.array(names).take(pa.array(culprit, mask=~outliers)),
            ]

    def _blocks(self, as_text: bool, verbose: bool) -> Iterator[list[pa.Array]]:
        names = [defused(name) if as_text else name for name in self.model.columns]
        pairs: Iterator[tuple[Block, list[pa.Array]]]
        pairs = zip(self.scan.read_again(), self._additions(names), strict=True)
        with phase("writing", verbose) as advance:
            for block, additions in pairs:
                yield [*self._as_written(block.columns, as_text), *additions]
                advance(block.done)

    def _as_written(self, columns: list[pa.Array], as_text: bool) -> list[pa.Array]:
        """What was text in a workbook or a frame must not become a formula in a CSV file."""
        return (
            list(map(defused_cells, columns)) if as_text and self.scan.table.is_typed else columns
        )

    def _check_target(self, path: PathLike) -> None:
        source = self.scan.table.path or self.scan.table.descriptor
        if source is not None and same_file(source, path):
            raise TableError(f"{path} is the input, and will not be written over.")

    def write_to(self, file: BinaryIO, name: str = "", *, verbose: bool = False) -> None:
        """Write the rows to an open binary file, as CSV unless ``name`` implies otherwise."""
        as_text = not output.is_parquet(name)
        (header,) = self._as_written([pa.array(self.scan.table.header)], as_text)
        blocks = self._blocks(as_text, verbose)
        output.write_rows(file, name, [*header.to_pylist(), *self.added], blocks)

    def write(self, path: PathLike, *, verbose: bool = False) -> None:
        """Write every row with its cells unchanged, and four more columns.

        The extension chooses CSV, TSV (both also ``.gz``) or Parquet.
        """
        output.check_format(path)
        self._check_target(path)
        with replacing(path) as file:
            self.write_to(file, str(path), verbose=verbose)

    def to_frame(self, backend: Any = None) -> Any:
        """Return the rows as ``write`` would write them, in a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default the kind of frame that came in, with its index; pandas for a file.
        """

        def gathered(blocks: Iterator[list[pa.Array]], names: list[str], kind: Any) -> Any:
            table = pa.Table.from_batches(pa.record_batch(part, names=names) for part in blocks)
            return nw.from_arrow(table, backend=kind)

        if backend is None and (frame := self.scan.table.frame) is not None:
            more = gathered(self._additions(self.model.columns), self.added, frame.implementation)
            return frame.head(len(more)).with_columns(*more.iter_columns()).to_native()
        names = [*self.scan.table.names, *self.added]
        return gathered(self._blocks(False, False), names, backend or "pandas").to_native()

    def plot(self) -> "Figure":
        """Draw the projection, the sorted distances and the sizes in one Matplotlib figure."""
        return overview(self)

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        return render(self)

    def write_report(self, path: PathLike) -> None:
        """Write the report: sizes, centres, a projection, distances and the worst outliers."""
        self._check_target(path)
        with replacing(path) as file:
            file.write(self.to_html().encode())
