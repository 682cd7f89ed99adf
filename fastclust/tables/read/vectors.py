"""Reading a column in which each cell is a list of numbers, such as an embedding."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.read.notation import (
    PADDING,
    Notation,
    Parsed,
    flags,
    is_number,
    is_text,
    matches,
    plain,
    sample_of,
)
from fastclust_kernels.arrays import Bools

_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|nan|NaN|inf)"
# JSON, Python and SQL put commas between the numbers, and NumPy puts spaces.
_NUMBERS = rf"\s*(?:{_NUMBER}(?:(?:\s*,\s*{_NUMBER})*|(?:\s+{_NUMBER})*)\s*)?"
_LIST = rf"\[{_NUMBERS}\]|\({_NUMBERS}\)|\{{{_NUMBERS}\}}"


def holds_vectors(kind: pa.DataType) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in tests) and is_number(kind.value_type)


def spells_vectors(cells: pa.Array) -> bool:
    """Tell whether a column is mostly text such as "[0.1, 0.2]", and not bins such as [0, 30]."""
    texts = sample_of(cells) if is_text(plain(cells[:0]).type) else []
    if 2 * matches(pa.array(texts, pa.string()), _LIST).sum() <= len(texts):
        return False
    are_pairs = all(text.count(",") == 1 for text in texts)
    return not (are_pairs and 2 * len(set(texts)) < len(texts))


def _split(text: pa.Array) -> tuple[pa.Array, Bools]:
    """Return texts as lists of numbers, and mark those that are neither such a list nor null."""
    is_list = matches(text, _LIST)
    inside = pc.utf8_trim(pc.replace_substring(text, ",", " "), "[](){} \t\r\n\f")
    is_filled = is_list & flags(pc.not_equal(inside, ""))
    words = pc.ascii_split_whitespace(pc.if_else(is_filled, inside, pa.scalar(None, inside.type)))
    return words.cast(pa.list_(pa.float64())), flags(text.is_valid()) & ~is_list


class Vectors:
    """Reads one column. A list of another length than the first, or than ``length``, is bad."""

    def __init__(self, length: int = 0) -> None:
        self.length = length

    def parse(self, cells: pa.Array, notation: Notation) -> Parsed:
        """Return values of shape (n_rows, length)."""
        cells, unreadable = plain(cells), np.zeros(len(cells), np.bool_)
        if is_text(cells.type):
            cells, unreadable = _split(notation.present(pc.utf8_trim(cells, PADDING)))
        if not holds_vectors(cells.type):
            bad = cells.is_valid().to_numpy(zero_copy_only=False)
            return Parsed(np.full((len(cells), max(self.length, 1)), np.nan), bad, 0)
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        if not self.length and lengths.any():
            self.length = int(lengths[lengths > 0][0])
        whole = (lengths == self.length) & (lengths > 0)
        numbers = cells.filter(whole).flatten().cast(pa.float64(), safe=False)
        values = np.full((len(cells), max(self.length, 1)), np.nan)
        values[whole] = numbers.to_numpy(zero_copy_only=False).reshape(-1, values.shape[1])
        bad = unreadable | (~whole & (lengths > 0)) | np.isinf(values).any(axis=1)
        values[bad] = np.nan
        return Parsed(values, bad, 0)
