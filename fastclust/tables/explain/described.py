"""The columns that are not clustered on, but that the user wants to see in the summary."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastclust.support.names import is_named_as_id
from fastclust.tables.options import TableError
from fastclust.tables.prepare.encoding import CATEGORY, DATE, Column
from fastclust.tables.read.dates import Dates, holds_dates
from fastclust.tables.read.levels import Levels
from fastclust.tables.read.notation import plain
from fastclust.tables.read.scan import Scan
from fastclust_kernels.arrays import F64, I64

_MOST_CODES = 12
"""Numbers with no more distinct values than this are described by their shares."""
_READABLE = 0.8


def cells_at(scan: Scan, indices: I64, positions: Sequence[int]) -> dict[int, pa.Array]:
    """Read some columns' cells again, as they are written, in the rows at sorted ``indices``."""
    if not positions:
        return {}
    parts: dict[int, list[pa.Array]] = {j: [] for j in positions}
    for rows, block in zip(scan.slices(), scan.read_again(), strict=True):
        first, last = np.searchsorted(indices, [rows.start, rows.stop])
        for j in positions:
            parts[j].append(plain(block.columns[j]).take(indices[first:last] - rows.start))
        if last == len(indices):
            break
    return {j: pa.concat_arrays(cells) for j, cells in parts.items()}


class Described(NamedTuple):
    column: Column
    values: F64
    """Numbers, days, or places among the column's levels."""


def as_described(scan: Scan, name: str, cells: pa.Array) -> Described | None:
    """Read cells as numbers, dates or categories. Names and ids say nothing of a cluster."""
    levels = Levels(scan.notation.options.missing, most=math.inf)
    if (codes := levels.add(cells, np.arange(len(cells)))) is None or not levels.names:
        return None
    levels.settle()
    filled, is_few = levels.counts.sum(), len(levels.names) <= _MOST_CODES
    if not (is_few or is_named_as_id(name)):
        try:
            is_date = holds_dates(cells)
            parsed = (
                Dates(name).parse(cells, scan.notation) if is_date else scan.notation.parse(cells)
            )
        except TableError:  # dates that read two ways are still shown in their rows
            return None
        if np.count_nonzero(~np.isnan(parsed.values)) >= _READABLE * filled:
            return Described(Column(DATE) if is_date else Column(), parsed.values)
    if not is_few and 2 * len(levels.names) > filled:
        return None
    return Described(Column(CATEGORY, levels=levels.names), levels.values(codes))
