"""Telling categories from names and free text, and choosing their levels."""

import re

import numpy as np

from fastclust.tables.options import ReadOptions, TableError, shown
from fastclust.tables.prepare.columns import is_named_as_id, words_of
from fastclust.tables.prepare.encoding import CATEGORY, Column
from fastclust.tables.read.dates import mostly_dates
from fastclust.tables.read.levels import Levels
from fastclust.tables.read.notation import looks_numeric
from fastclust.tables.read.scan import Readers, Scan
from fastclust.tables.read.table import Table

MOST_COMMON = 50
"""No column has more levels, so the features grow only in proportion to the columns."""
_LEAST_SHARE, _COVERED = 0.005, 0.8
_MOST_WATCHED, _MOST_CODES = 100, 12
_PERSONAL = re.compile(
    r"((first|last|full|given|family|user|customer|client|contact) ?)?name|surname|e ?mail|address"
)
_REMARKS = re.compile("(.* )?(comment|remark|note|description)s?")


def _least_count(scan: Scan) -> float:
    return max(2, _LEAST_SHARE * scan.n_rows)


def _n_common(scan: Scan, levels: Levels) -> int:
    return min(MOST_COMMON, int(np.sum(levels.counts >= _least_count(scan))))


def as_column(scan: Scan, position: int) -> Column:
    """Give a level to each common value, and to missing values if they are common too."""
    levels = scan.levels[position]
    if not levels.names:
        raise TableError(f"Column {shown(scan.table.names[position])} is empty.")
    counts_missing = bool(scan.n_rows - levels.counts.sum() >= _least_count(scan))
    common = levels.names[: _n_common(scan, levels) or MOST_COMMON]
    return Column(CATEGORY, levels=common, counts_missing=counts_missing)


def reason_against(scan: Scan, position: int, is_named: bool = False) -> str | None:
    """Return what a column holds in place of categories, or None if it holds those."""
    levels, name = scan.levels[position], scan.table.names[position]
    if levels.overflowed:
        return "text with many values"
    if not levels.names:
        return "empty"
    filled, texts = int(levels.counts.sum()), levels.names[:MOST_COMMON]
    if not is_named:
        if len(levels.names) == 1 and scan.n_rows - filled < _least_count(scan):
            return "constant"
        if position in scan.table.index:
            return "the frame's index"
        if is_named_as_id(name):
            return "ids"
        if _PERSONAL.fullmatch(words := " ".join(words_of(name))):
            return "names"
        # Answers to a survey may be long too, but most rows have one.
        wordy = np.median([len(text.split()) for text in texts]) >= 4
        if _REMARKS.fullmatch(words) or (wordy and 2 * filled < scan.n_rows):
            return "free text"
        if mostly_dates(texts):
            return "dates"
    covered = levels.counts[: _n_common(scan, levels)].sum() >= _COVERED * filled
    return None if covered else f"text with {len(levels.names):,} values"


def watchers(table: Table, unused: list[int], options: ReadOptions) -> Readers:
    """Return readers for columns that are not used, but may hold categories."""
    return {} if table.is_matrix else {j: Levels(options.missing) for j in unused[:_MOST_WATCHED]}


def worth_describing(scan: Scan, unused: list[int]) -> list[int]:
    """Return those that do. Numbers count as codes if they have only a few values."""
    return [
        j
        for j in unused
        if j in scan.levels
        and not reason_against(scan, j)
        and (len(names := scan.levels[j].names) <= _MOST_CODES or not looks_numeric(names[0]))
    ]
