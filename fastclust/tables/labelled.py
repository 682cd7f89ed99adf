"""A table with its labels, and the forms in which it can be handed on."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from fastclust.support.atomic import PathLike, replacing, same_file
from fastclust.tables.explain.reasons import find_reasons, strays, worded
from fastclust.tables.explain.sample import Sample
from fastclust.tables.fitted import Fitted
from fastclust.tables.options import TableError, check_format
from fastclust.tables.phases import phase
from fastclust.tables.read.scan import Scan
from fastclust.tables.read.table import Block, distinct
from fastclust.tables.spool import scratch
from fastclust.tables.write import output
from fastclust.tables.write.cells import InputCells
from fastclust.tables.write.frames import gathered
from fastclust.tables.write.output import defused
from fastclust.tables.write.report import overview, render
from fastclust.tables.write.summary import summarise
from fastclust.tables.write.terminal import Printed, as_text
from fastclust_kernels.arrays import F64, I32, I64, Bools

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ADDED = ("cluster", "nearest_cluster", "distance", "outlier_column", "outlier_reason")
_WORST = 25
_MOST_ECHOED = 20
"""An array with more columns is taken for vectors, whose numbers nobody reads."""


class Scores(NamedTuple):
    nearest: I32
    distances: F64
    rows_with_holes: int
    rows_without_cells: int
    rows_far_beyond: int


class Labelled(Printed):
    """The result of ``fit_table`` and of ``TableModel.predict``. Print it for a summary.

    Attributes
    ----------
    model : TableModel
    labels : ndarray of shape (n_rows,)
        Each row's cluster, or -1 for an outlier or a row without data. Cluster 0 was the largest
        in the fit.
    nearest : ndarray of shape (n_rows,)
        Each row's cluster, for outliers too.
    distances : ndarray of shape (n_rows,)
        How badly each row fits, in scaled units or km; NaN if it has none of the columns used.
    summary : dict
        What was read, used and found, in JSON's types.
    """

    def __init__(
        self,
        model: Fitted,
        scan: Scan,
        positions: list[int],
        scores: Scores,
        dropped: Bools,
        left_out: dict[str, str],
        described: list[int],
        *,
        is_fit: bool,
    ) -> None:
        self.model: Any = model  # a TableModel, whose module imports this one for `predict`
        self.scan, self.positions = scan, positions
        self.scores, self.left_out, self.described, self.is_fit = (
            scores,
            left_out,
            described,
            is_fit,
        )
        self.nearest, self.distances = scores.nearest, scores.distances
        self.labels: I32 = scratch(scan.n_rows, np.int32)
        self.labels[:] = self.nearest
        self.labels[dropped] = -1
        *self.added, self._reason_column = distinct(ADDED, scan.table.names)

    @functools.cached_property
    def sample(self) -> Sample:
        return Sample.of(self.scan, self.positions, self.labels, len(self.model.numbers))

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        return summarise(self)

    def __repr__(self) -> str:
        return as_text(self.summary)

    def explain(self, index: int) -> list[dict[str, Any]]:
        """Return the columns in which a row strays most from its nearest cluster, worst first.

        Each has the keys ``column``, ``value`` and ``usual``: the range that holds nine tenths of
        that cluster's training rows, or a category's commonest value. ``index`` counts from 0.
        """
        indices = np.array([range(len(self.labels))[index]])
        return [] if np.isnan(self.distances[index]) else self.reasons(indices)[0]

    def reasons(self, indices: I64) -> list[list[dict[str, Any]]]:
        """Explain the rows at sorted ``indices``."""
        return self._reasons(self.scan.take(indices, self.positions), self.nearest[indices])

    def _reasons(self, values: F64, nearest: I32) -> list[list[dict[str, Any]]]:
        categories = [(c, j) for c, j in enumerate(self.positions) if j in self.scan.categories]
        return find_reasons(
            self.model, values, nearest, {c: self.scan.levels[j].names for c, j in categories}
        )

    @functools.cached_property
    def farthest(self) -> I64:
        """The sorted indices of the worst outliers, or of the farthest rows if there are none."""
        best = np.empty(0, np.int64)
        for part in self.scan.slices():
            least = self.distances[best[-1]] if len(best) == _WORST else -np.inf
            best = np.r_[best, part.start + np.flatnonzero(self.distances[part] >= least)]
            best = best[np.argsort(-self.distances[best], kind="stable")[:_WORST]]
        only_outliers = bool((self.labels[best] < 0).any())
        return np.sort(best[self.labels[best] < 0] if only_outliers else best)

    def _additions(self, as_text: bool, with_reasons: bool) -> Iterator[list[pa.Array]]:
        safe = defused if as_text else str
        names = pa.array(map(safe, self.model.columns))
        for rows in self.scan.slices():
            outliers = (self.labels[rows] < 0) & (self.nearest[rows] >= 0)
            indices = rows.start + np.flatnonzero(outliers)
            values, nearest = self.scan.take(indices, self.positions), self.nearest[indices]
            culprit = np.zeros(len(outliers), np.int64)
            if len(indices):
                culprit[outliers] = strays(self.model, values, nearest).argmax(axis=1)
            columns = [
                pa.array(self.labels[rows]),
                pa.array(self.nearest[rows]),
                pa.array(self.distances[rows], from_pandas=True),
                names.take(pa.array(culprit, mask=~outliers)),
            ]
            if with_reasons:
                texts = [
                    safe("; ".join(map(worded, why))) for why in self._reasons(values, nearest)
                ]
                places = pa.array(outliers.cumsum() - 1, mask=~outliers)
                columns.append(pa.array(texts, pa.string()).take(places))
            yield columns

    def _added_names(self, with_reasons: bool) -> list[str]:
        return self.added + [self._reason_column] * with_reasons

    def _padded(self, additions: Iterator[list[pa.Array]]) -> Iterator[list[pa.Array]]:
        """Add the empty rows below the table, since bare labels are joined to it line by line."""
        for columns in additions:
            yield columns
        if n := self.scan.n_padding:
            unlabelled = pa.array(np.full(n, -1, np.int32))
            yield [unlabelled, unlabelled, *(pa.nulls(n, cells.type) for cells in columns[2:])]

    @staticmethod
    def _beside(
        cells: Iterator[Block], additions: Iterator[list[pa.Array]], verbose: bool
    ) -> Iterator[list[pa.Array]]:
        with phase("writing", verbose) as advance:
            for block, columns in zip(cells, additions, strict=True):
                yield [*block.columns, *columns]
                advance(block.done)

    def _unwanted_columns(self) -> list[int]:
        """The embeddings, which by default are not written again: of a wide array, or of shards."""
        table = self.scan.table
        if table.is_matrix and len(table.names) > _MOST_ECHOED:
            return list(range(len(table.names)))
        return [j for j in self.positions if table.origins and self.scan.profiles[j].width > 1]

    def _check_target(self, path: PathLike) -> None:
        sources: list[Any] = [*self.scan.table.files, self.scan.table.descriptor]
        if any(source is not None and same_file(source, path) for source in sources):
            raise TableError(f"{path} is the input, and will not be written over.")

    def write_to(
        self,
        file: BinaryIO,
        name: str = "",
        *,
        labels_only: bool | None = None,
        reasons: bool = False,
        verbose: bool = False,
    ) -> None:
        """Write the rows to an open binary file, as CSV unless ``name`` implies otherwise."""
        delimiter = output.delimiter_of(name)
        as_text, added = bool(delimiter), self._added_names(reasons)
        additions, marked = self._additions(as_text, reasons), self.scan.table.is_marked
        omitted = self._unwanted_columns() if labels_only is None else []
        if labels_only or (omitted and not self.scan.table.origins):
            output.write_rows(file, name, added, self._padded(additions), marked=marked)
            return
        cells = InputCells(self.scan, added, as_text, omitted)
        blocks = self._beside(cells.blocks(delimiter), additions, verbose)
        header = [*cells.header, *added]
        output.write_rows(file, name, header, blocks, cells.pandas_types, marked=marked)

    def write(
        self,
        path: PathLike,
        *,
        labels_only: bool | None = None,
        reasons: bool = False,
        verbose: bool = False,
    ) -> None:
        """Write every row with its cells unchanged, and four more columns.

        Parameters
        ----------
        path : str or path
            The extension chooses CSV, TSV (both also ``.gz``) or Parquet.
        labels_only : bool, optional
            Write only the new columns. By default that is done for an array of over 20 columns,
            and the rows of a folder or pattern are written without the vectors in use.
        reasons : bool, default=False
            Add ``outlier_reason``, with the values to blame and their usual ranges.
        """
        check_format(path)
        self._check_target(path)
        with replacing(path) as file:
            self.write_to(
                file, str(path), labels_only=labels_only, reasons=reasons, verbose=verbose
            )

    def to_frame(self, backend: Any = None, *, reasons: bool = False) -> Any:
        """Return the rows with their cells and the new columns, in a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default the kind of frame that came in, with its index; pandas for a file.
        reasons : bool, default=False
            As for ``write``.
        """
        added, additions = self._added_names(reasons), self._additions(False, reasons)
        if backend is None and (frame := self.scan.table.frame) is not None:
            more = gathered(added, additions, {}, frame.implementation)
            return frame.head(len(more)).with_columns(*more.iter_columns()).to_native()
        cells = InputCells(self.scan, added, as_text=False)
        names, blocks = [*cells.names, *added], self._beside(cells.blocks(), additions, False)
        return gathered(names, blocks, cells.pandas_types, backend or "pandas").to_native()

    def plot(self) -> "Figure":
        """Draw the projection, the sorted distances and the sizes in one Matplotlib figure."""
        return overview(self)

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        return render(self)

    def write_report(self, path: PathLike) -> None:
        """Write the report: the segments, a projection, distances and the worst outliers."""
        self._check_target(path)
        with replacing(path) as file:
            file.write(self.to_html().encode())
