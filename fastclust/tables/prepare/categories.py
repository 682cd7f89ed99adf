"""Telling categories from names and free text, and choosing their levels."""

import re

import numpy as np

from fastclust.support.names import is_named_as_id, is_named_as_personal, is_named_as_remarks
from fastclust.tables.options import TableError, shown
from fastclust.tables.prepare.columns import is_key_to_a_list
from fastclust.tables.prepare.encoding import CATEGORY, Column
from fastclust.tables.read.dates import mostly_dates
from fastclust.tables.read.levels import Levels, common_count
from fastclust.tables.read.scan import Scan
from fastclust.tables.read.table import name_key

MOST_COMMON = 50
"""No column has more levels, so the features grow only in proportion to the columns."""
_COVERED = 0.8
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")


def _n_common(scan: Scan, levels: Levels) -> int:
    return min(MOST_COMMON, int(np.sum(levels.counts >= common_count(scan.n_filled))))


def as_column(scan: Scan, position: int) -> Column:
    """Give a level to each common value, and to missing values if they are common too."""
    levels = scan.levels[position]
    if not levels.names:
        raise TableError(f"Column {shown(scan.table.names[position])} is empty.")
    counts_missing = bool(scan.n_filled - levels.counts.sum() >= common_count(scan.n_filled))
    common = levels.names[: _n_common(scan, levels) or MOST_COMMON]
    return Column(CATEGORY, levels=common, counts_missing=counts_missing)


def _reason_by_meaning(scan: Scan, position: int, texts: list[str], filled: int) -> str | None:
    """Return why a column with these commonest values is no category, however they repeat."""
    name = scan.table.names[position]
    if len(texts) == 1 and scan.n_filled - filled < common_count(scan.n_filled):
        return "constant"
    if position in scan.table.index:
        return "the frame's index"
    # A tick box holds one answer or nothing. If that is its own name, the name says no more.
    is_tick_box = len(texts) == 1
    if is_tick_box and name_key(name).endswith(name_key(texts[0])):
        return None
    if is_named_as_id(name) and not is_key_to_a_list(name, len(texts), filled):
        return "ids"
    if is_named_as_personal(name) or all(map(_EMAIL.fullmatch, texts)):
        return "names"
    # Answers to a survey may be long too, but most rows have one.
    wordy = np.median([len(text.split()) for text in texts]) >= 4
    if is_named_as_remarks(name) or (wordy and 2 * filled < scan.n_filled and not is_tick_box):
        return "free text"
    return "dates" if mostly_dates(texts) else None


def reason_against(scan: Scan, position: int, is_named: bool = False) -> str | None:
    """Return what a column holds in place of categories, or None if it holds those."""
    levels = scan.levels[position]
    if levels.overflowed:
        return "text with many values"
    if not levels.names:
        return "empty"
    # Free text is no category for being mostly NA, so the other values decide.
    sure = np.flatnonzero(~levels.is_doubtful)
    texts, counts = [levels.names[c] for c in sure[:MOST_COMMON]], levels.counts[sure]
    if not is_named and (reason := _reason_by_meaning(scan, position, texts, counts.sum())):
        return reason
    common = counts[:MOST_COMMON][counts[:MOST_COMMON] >= common_count(scan.n_filled)]
    return None if common.sum() >= _COVERED * counts.sum() else f"text with {len(sure):,} values"
