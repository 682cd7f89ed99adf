"""The distinct values of a column that may hold categories."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.read.level_keys import level_key
from fastclust.tables.read.notation import PADDING, is_missing, looks_numeric
from fastclust.tables.read.spelling import as_text
from fastclust_kernels.arrays import F64, I32, I64

MOST_LEVELS = 10_000
"""A column with more distinct values is not followed further, unless it was named a category."""
_COMMON_SHARE = 0.005
_ANSWERS = {"none", "nil", "unknown"}
"""These stand for a missing number, but are true values of a category."""
_DOUBTFUL = re.compile(r"(?i:na|missing)|Nan|Nat|NAT|Null|\W+")
"""These spell "missing", but also North America, sodium or a negative test."""


def common_count(n_rows: int) -> float:
    """Return how many rows must have a value for it to be common."""
    return max(2, _COMMON_SHARE * n_rows)


def _shape(text: str) -> list[str]:
    """Return which characters are capitals, small letters or neither."""
    return ["A" if letter.isupper() else "a" if letter.islower() else "" for letter in text]


class Levels:
    """Numbers each distinct value, starting with the ``known`` ones. Missing is -1.

    A doubtful spelling such as NA is as a rule a value if it is common. Little is lost if it did
    mean "missing", since common missing cells would have a level of their own too. A model settles
    the matter by its ``known`` values, so that no row's label depends on the other rows.
    """

    def __init__(
        self, missing: Sequence[str], known: Sequence[str] = (), most: float = MOST_LEVELS
    ) -> None:
        self.names, self.most = list(known), most
        self.counts: I64 = np.zeros(len(known), np.int64)
        self.overflowed = False
        self.first_missing: tuple[int, str] | None = None
        self._missing = set(map(level_key, missing))
        self._codes = {level_key(name): code for code, name in enumerate(known)}
        self._known = {name: code for code, name in enumerate(known)}
        self._n_known, self._n_rows = len(known), 0
        self._doubtful: list[int] = []
        self._first_cells: dict[int, tuple[int, str]] = {}  # for -1 and the doubtful codes

    def _code(self, text: str) -> int:
        if (text := text.strip(PADDING)) in self._known:
            return self._known[text]
        key = level_key(text)
        spells_missing = is_missing(key) and key not in _ANSWERS
        if spells_missing and not _DOUBTFUL.fullmatch(text):
            return -1
        if key not in self._codes:
            if key in self._missing or (spells_missing and self._known):
                return -1
            self._codes[key] = len(self.names)
            self._doubtful += [len(self.names)] * spells_missing
            self.names.append(text)
        return self._codes[key]

    def add(self, cells: pa.Array, rows: I64) -> I32 | None:
        """Return the codes of a block's cells, or None once there are too many values."""
        if self.overflowed:
            return None
        if pa.types.is_nested(cells.type):
            self.overflowed = True
            return None
        encoded = pc.dictionary_encode(as_text(cells))
        if len(encoded.dictionary) <= 2 * self.most:
            spellings = encoded.dictionary.to_pylist()
            codes = np.array(list(map(self._code, spellings)), np.int32)[encoded.indices.to_numpy()]
        if len(encoded.dictionary) > 2 * self.most or len(self.names) > self.most:
            self.overflowed, self.names, self._codes = True, [], {}
            return None
        self.counts = np.pad(self.counts, (0, len(self.names) - len(self.counts)))
        self.counts += np.bincount(codes + 1, minlength=len(self.names) + 1)[1:]
        self._n_rows += len(rows)
        for code in {-1, *self._doubtful} - self._first_cells.keys():
            if len(places := np.flatnonzero(codes == code)):
                self._first_cells[code] = int(rows[places[0]]), encoded[places[0]].as_py()
        return np.asarray(codes)

    def _means_missing(self, code: int, words: list[str], holes: Collection[str]) -> bool:
        """Judge a doubtful spelling, given the column's other values that are no numbers."""
        name = self.names[code]
        if not words or self.counts[code] < common_count(self._n_rows):
            return True
        # R writes NA for every hole. Beside EU it is still a region, but beside MALE it is no sex.
        return name in holes and _shape(name) not in map(_shape, words)

    def settle(self, holes: Collection[str] = ()) -> None:
        """Decide on the doubtful spellings, and put the new values in order, commonest first.

        The order of the rows then has no say. ``holes`` is how the table spells missing numbers.
        """
        keys, counts = {code: key for key, code in self._codes.items()}, self.counts.tolist()
        new = set(range(self._n_known, len(self.names)))
        sure = (self.names[code] for code in new - set(self._doubtful) if self._doubtful)
        words = [name for name in sure if not looks_numeric(name, units=False)]
        missing = {-1, *(c for c in self._doubtful if self._means_missing(c, words, holes))}
        first_cells = (cell for code, cell in self._first_cells.items() if code in missing)
        self.first_missing = min(first_cells, default=None)
        order = [*range(min(self._n_known, len(self.names)))]
        order += sorted(new - missing, key=lambda code: (-counts[code], keys[code]))
        self._settled = np.full(len(self.names) + 1, np.nan)  # the last entry is for -1
        self._settled[order] = np.arange(len(order))
        self.is_doubtful = np.isin(order, self._doubtful)
        self.names, self.counts = [self.names[code] for code in order], self.counts[order]

    def values(self, codes: I32) -> F64:
        """Turn codes from ``add`` into places among the settled ``names``, or NaN."""
        return self._settled[codes]
