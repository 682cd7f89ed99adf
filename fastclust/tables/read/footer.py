"""The end of a table: rows that the user said to skip, and a row of totals."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from fastclust.tables.options import TableError
from fastclust.tables.read.notation import PADDING, Notation, sample_of
from fastclust.tables.read.profile import Profile
from fastclust.tables.read.table import Block
from fastclust_kernels.arrays import F64, I64

_TOTAL = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|somme|mean|average):?", re.I
)


def without_footer(
    blocks: Iterable[Block], count: int, *, counts_empty_rows: bool = True
) -> Iterator[Block]:
    """Pass on all rows but the last ``count``, in blocks that have at least one row.

    If empty rows do not count, those around the footer are left out with it.
    """
    blocks = (block for block in blocks if len(block.rows))
    if not count:
        yield from blocks
        return
    held: list[tuple[Block, I64]] = []  # each with the places of its rows that count
    for block in blocks:
        held.append(
            (block, np.arange(len(block.rows)) if counts_empty_rows else block.filled_rows())
        )
        while sum(len(places) for _, places in held[1:]) > count:
            yield held.pop(0)[0]
    wanted = sum(len(places) for _, places in held) - count
    for block, places in held:
        if wanted > 0:
            yield block if wanted > len(places) else block.part(0, places[wanted - 1] + 1)
        wanted -= len(places)


def ends_in_totals(
    block: Block, values: F64, earlier: Mapping[int, Profile], n_above: int, notation: Notation
) -> bool:
    """Tell whether a block's last row is called "Total" and holds sums. Refuse a doubtful one.

    ``earlier`` has what the blocks before it held in the columns that are read as numbers, and
    ``values`` has this block's numbers, with a row for each of those columns. ``n_above`` counts
    the table's other rows.
    """
    if n_above < 2 or not earlier:
        return False
    above = values[:, :-1]
    seen = np.array([(p.numbers, p.total, p.least, p.greatest) for p in earlier.values()])
    last = [column[-1:] for column in block.columns]
    # A sum may happen to equal a code for missing values.
    notation = replace(notation, options=replace(notation.options, missing=()))
    own = np.array([column.values[0] for column in notation.parse_all([last[j] for j in earlier])])
    counts = (seen[:, 0] + (~np.isnan(above)).sum(axis=1) > 1) & ~np.isnan(own)
    with np.errstate(over="ignore", invalid="ignore"):
        adds_up = np.isclose(own, seen[:, 1] + np.nansum(above, axis=1), 1e-3, 0)
    # A lone 1 among zeros equals their sum without being one.
    least = np.fmin.reduce(np.c_[above, seen[:, 2]], axis=1)
    greatest = np.fmax.reduce(np.c_[above, seen[:, 3]], axis=1)
    lone = (own == least) | (own == greatest) | (own == 0)
    sums, others = (counts & adds_up & ~lone).sum(), (counts & ~adds_up).sum()
    cells = [column[0].as_py().strip(PADDING) for column in last]
    place, label = next((j, cell) for j, cell in enumerate(cells) if cell)
    named = _TOTAL.fullmatch(label)
    if named and sums:
        return True
    texts = earlier[place].texts if place in earlier else []
    is_new = named and label not in [*texts, *sample_of(block.columns[place][:-1])]
    if is_new or (sums > others and n_above >= 5):
        raise TableError(
            f"The last row, {block.rows[-1]}, may hold totals. "
            "Pass --skip-footer 1 to leave it out, or --skip-footer 0 to keep it."
        )
    return False
