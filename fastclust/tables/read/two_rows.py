"""A header of two rows, as in a survey's export: questions above, and their options below.

Respondent ID | Your age? | Which do you use? |       |
              | Response  | Email             | Phone | Post
"""

import itertools

from fastclust.tables.read.notation import PADDING, is_missing
from fastclust.tables.read.records import Body, Record

_MOST_TITLES = 10
_SAY_NOTHING = {"Response", "Open-Ended Response"}
"""What SurveyMonkey writes below a question that has only one column."""


def find_two_row_header(
    records: list[Record], body: Body, is_at_top: bool
) -> tuple[Record, Record] | None:
    """Return two rows that name the columns together, at the top or below a title."""
    above_data = itertools.takewhile(lambda record: not body.could_hold(record), records[:-1])
    wide = [r for r in above_data if len(r.cells) == body.width and len(r.filled) > 1]
    # Without numbers to show where the data start, only the first wide row can be a header.
    for upper in wide[: 1 if is_at_top or not body.numeric else _MOST_TITLES]:
        lower, *below = records[records.index(upper) + 1 :]
        below = [record for record in below if len(record.cells) == body.width]
        is_adjacent = lower.row == upper.next_row and len(lower.cells) == body.width
        is_allowed = upper is records[0] or not is_at_top
        if is_allowed and is_adjacent and below and _name_together(upper, lower, below, body):
            return upper, lower
    return None


def _texts(record: Record) -> list[str]:
    return ["" if is_missing(cell) else cell.strip(PADDING) for cell in record.cells]


def _has_repeats(texts: list[str]) -> bool:
    filled = list(filter(None, texts))
    return len(set(filled)) < len(filled)


def _leaves_gaps(names: list[str], others: list[str]) -> bool:
    """Tell whether a row repeats a name, or has none for a column that the other row names."""
    return _has_repeats(names) or any(b and not a for a, b in zip(names, others, strict=True))


def _name_together(upper: Record, lower: Record, below: list[Record], body: Body) -> bool:
    if body.count(lower)[0]:
        return False
    questions, options = _texts(upper), _texts(lower)
    columns = [list(filter(None, cells)) for cells in zip(*map(_texts, below), strict=True)]
    # A row of data shares some answer with the rows below it. A tick box does not count, since its
    # one answer is often the option's name.
    if any(o in cells and len(set(cells)) > 1 for o, cells in zip(options, columns, strict=True)):
        return False
    repeating = [j for j, cells in enumerate(columns) if 2 * len(set(cells)) <= len(cells) > 0]
    if not body.numeric and len(repeating) < 2:
        return False
    # The first column may be a frame's index, which has no name.
    if not all(questions[j] or options[j] or not columns[j] for j in range(1, body.width)):
        return False
    start = next((j for j, question in enumerate(questions) if question), 0)
    if _leaves_gaps(questions[start:], options[start:]):
        # A lower row that names every column by itself is an ordinary header below group names.
        return _leaves_gaps(options, questions) or not body.numeric
    # The upper row needs no help. The lower one is no data if it has a word such as "Response"
    # above several columns in which that word does not occur.
    strangers = [options[j] for j in repeating if options[j] not in columns[j]]
    return _has_repeats(strangers) and not body.is_units(lower)


def names_from(upper: Record, lower: Record) -> list[str]:
    """Join each option to its question, which stands only above the first of its options."""
    names, question = [], ""
    for above, below in zip(upper.cells, lower.cells, strict=True):
        above, option = above.strip(PADDING), below.strip(PADDING)
        question = above or question
        if above and (option == above or option in _SAY_NOTHING):
            option = ""
        names.append(": ".join(filter(None, [question, option])) if above or option else "")
    return names
