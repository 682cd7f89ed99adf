"""Reading the column that says how many times each row counts."""

import numpy as np

from fastclust.tables.options import TableError, shown
from fastclust.tables.prepare.columns import check_readable
from fastclust.tables.read.scan import Scan
from fastclust.tables.spool import scratch
from fastclust_kernels.arrays import F64


def read_weights(scan: Scan, position: int) -> F64:
    """Return each row's weight. Only an empty row may lack one, and it gets 0."""
    profile = scan.profiles[position]
    check_readable(profile, scan)
    weights = scratch(scan.n_rows, np.float64)
    for (rows, values), empty in zip(scan.blocks([position]), scan.empty_rows(), strict=True):
        weights[rows] = values[:, 0]
        weights[rows][empty] = 0
        if (faults := np.flatnonzero(~(weights[rows] >= 0))).size:
            row, weight = scan.row_number(rows.start + faults[0]), values[faults[0], 0]
            texts = dict(filter(None, [profile.first_bad, profile.first_hole]))
            cell = f"{weight:g}" if weight < 0 else texts.get(row, "")
            raise TableError(
                f"Row {scan.table.place(row)}, column {shown(profile.name)} holds "
                f"{shown(cell)}, but every weight must be a number that is not negative."
            )
    if not 0 < profile.total < np.inf:
        raise TableError(f"The weights in {shown(profile.name)} add up to {profile.total:g}.")
    return weights
