"""The distinct values of a column that may hold categories."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.read.notation import PADDING, is_missing
from fastclust.tables.read.spelling import as_text
from fastclust.tables.read.table import name_key
from fastclust_kernels.arrays import F64, I32, I64

MOST_LEVELS = 10_000
"""A column with more distinct values is not followed further, unless it was named a category."""
_ANSWERS = {"none", "nil", "unknown"}
"""These stand for a missing number, but are true values of a category."""


def level_key(text: str) -> str:
    """Return what the spellings of one value share: "Male" and "male ", or 2 and 2.0."""
    return re.sub(r"^(-?[0-9]+)[.,]0+$", r"\1", name_key(unicodedata.normalize("NFKC", text)))


class Levels:
    """Numbers each distinct value, starting with the ``known`` ones. Missing is -1."""

    def __init__(
        self, missing: Sequence[str], known: Sequence[str] = (), most: float = MOST_LEVELS
    ) -> None:
        self.names, self.most = list(known), most
        self.counts: I64 = np.zeros(len(known), np.int64)
        self.overflowed = False
        self.first_missing: tuple[int, str] | None = None
        self._missing = set(map(level_key, missing))
        self._codes = {level_key(name): code for code, name in enumerate(known)}
        self._n_known = len(known)

    def _code(self, text: str) -> int:
        key = level_key(text)
        if key not in self._codes:
            if key in self._missing or (is_missing(key) and key not in _ANSWERS):
                return -1
            self._codes[key] = len(self.names)
            self.names.append(text.strip(PADDING))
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
        if self.first_missing is None and (codes < 0).any():
            self.first_missing = int(rows[codes.argmin()]), encoded[codes.argmin()].as_py()
        return np.asarray(codes)

    def settle(self) -> None:
        """Put the new values in order, commonest first, so that the rows' order has no say."""
        keys, counts = list(self._codes), self.counts.tolist()
        new = sorted(range(self._n_known, len(keys)), key=lambda code: (-counts[code], keys[code]))
        order = np.array([*range(min(self._n_known, len(keys))), *new], np.int64)
        self.names, self.counts = [self.names[code] for code in order], self.counts[order]
        self._settled = np.append(np.argsort(order), np.nan)

    def values(self, codes: I32) -> F64:
        """Turn codes from ``add`` into places among the settled ``names``, or NaN."""
        return self._settled[codes]
