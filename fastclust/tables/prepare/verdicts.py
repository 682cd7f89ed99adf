"""For each column that was read, how it is used or why it is left out."""

from fastclust.tables.options import TableError, shown
from fastclust.tables.prepare import categories
from fastclust.tables.prepare.columns import check_readable, may_be_category, reason_to_leave_out
from fastclust.tables.prepare.encoding import DATE, VECTOR, Column
from fastclust.tables.read.dates import Dates
from fastclust.tables.read.scan import Scan
from fastclust.tables.read.vectors import Vectors


def _numeric_column(scan: Scan, position: int, way_out: str) -> Column:
    profile = scan.profiles[position]
    check_readable(profile, scan, way_out)
    if not profile.numbers:
        raise TableError(f"Column {shown(profile.name)} has no numbers.")
    if isinstance(profile.reader, Dates):
        return Column(DATE, date_format=profile.reader.form)
    return Column(VECTOR, profile.width) if isinstance(profile.reader, Vectors) else Column()


def judge(
    scan: Scan, candidates: list[int], named: set[int], takes_categories: bool
) -> dict[int, Column | str]:
    """Return how to use each column, or why it is left out."""
    verdicts: dict[int, Column | str] = {}
    is_matrix = scan.table.is_matrix
    texts = [j for j in candidates if not is_matrix and may_be_category(scan, j, j in named)]
    scan.follow_levels([j for j in texts if takes_categories or j not in named])
    for j in candidates:
        if j in scan.categories:  # the user said so
            verdicts[j] = categories.as_column(scan, j)
        elif j in texts and (takes_categories or j not in named):
            reason = categories.reason_against(scan, j, j in named)
            if reason and j in named:
                name = shown(scan.table.names[j])
                raise TableError(
                    f"Column {name} holds {reason}, so it is neither numbers nor categories. "
                    "--categorical uses its commonest values."
                )
            verdicts[j] = reason or (
                categories.as_column(scan, j) if takes_categories else "categories"
            )
        elif j not in named and not is_matrix and (reason := reason_to_leave_out(scan, j)):
            verdicts[j] = reason
        else:
            way_out = " --exclude leaves a column out, and --categorical reads it as categories."
            verdicts[j] = _numeric_column(scan, j, "" if j in named else way_out)
    return verdicts
