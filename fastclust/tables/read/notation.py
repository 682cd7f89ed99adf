"""Turning cells into numbers, and saying why a cell is not one."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.options import ReadOptions, as_argument
from fastclust_kernels.arrays import F64, Bools

_MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "null", "none", "nil", "missing", "unknown"),
    *("<na>", "(null)", "(blank)", "nat", "\\n", "?", "-", "--", "---", "–", "—", ".", "..", "..."),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
    *("#spill!", "#calc!"),
)
PADDING = " \t\r\n\u00a0\u202f\ufeff"

_GAP = "[ '’\u00a0\u202f\u2009]"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
ANY_NUMBER = (
    rf"[-+−(]?(?:[0-9]*[.,]?[0-9]+{_EXPONENT}|[0-9]+[.,]"
    rf"|[0-9]{{1,3}}(?:(?:[.,]|{_GAP}|,[0-9]{{2}},)[0-9]{{3}})+(?:[.,][0-9]+)?)[-)]?"
)
_CURRENCY = "(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_UNIT = "[A-Za-z%°µμ$€£¥₹₩₽℃][A-Za-z/²³]{0,5}"
_WITH_UNIT = re.compile(
    f"[-−(]?({_CURRENCY})[ \u00a0]?{ANY_NUMBER}|{ANY_NUMBER}[ \u00a0]?({_UNIT})"
)
# Forms that only one of the two conventions can produce.
ONLY = {
    mark: re.compile(
        rf"[-+−(]?(?:(?:0?|[0-9]{{4,}})[{mark}][0-9]+|[0-9]+[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}})"
        rf"|[0-9]{{1,3}}(?:(?:[{other}]|{_GAP})[0-9]{{3}})+[{mark}][0-9]+"
        rf"|[0-9]{{1,3}}(?:[{other}][0-9]{{3}}){{2}}){_EXPONENT}[-)]?"
    )
    for mark, other in (".,", ",.")
}
_TEXTS = pa.string(), pa.large_string(), pa.string_view()
_NUMBER = re.compile(ANY_NUMBER)
_SAMPLE, _BATCH_CELLS = 500, 1 << 16


def is_missing(cell: str) -> bool:
    """Tell whether a cell is one of the usual spellings of "missing"."""
    return cell.strip(PADDING).lower() in _MISSING


def looks_numeric(cell: str, units: bool = True) -> bool:
    """Tell whether a cell is a number in anyone's notation, perhaps with a unit."""
    cell = cell.strip(PADDING)
    return bool(_NUMBER.fullmatch(cell) or (units and _WITH_UNIT.fullmatch(cell)))


def _unit_of(cell: str) -> str | None:
    found = _WITH_UNIT.fullmatch(cell)
    return found and (found[1] or found[2])


def without_units(text: pa.Array) -> pa.Array:
    """Take a currency from before each cell, and any unit from after it."""
    around = f"^([-−(]?){_CURRENCY}[ \u00a0]?|([0-9])[ \u00a0]?{_UNIT}$"
    return pc.replace_substring_regex(text, around, r"\1\2")


def is_text(kind: pa.DataType) -> bool:
    return kind in _TEXTS


def is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def plain(cells: pa.Array) -> pa.Array:
    """Undo the ways of storing a column that most Arrow functions cannot take."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells


def flags(condition: pa.Array) -> Bools:
    """Convert an Arrow condition to NumPy, with null as false."""
    return np.array(condition.fill_null(False).to_numpy(zero_copy_only=False), dtype=np.bool_)


def matches(text: pa.Array, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def sample_of(cells: pa.Array) -> list[str]:
    """Return some hundred cells from all over a text column, without the missing ones."""
    some = plain(cells).take(np.arange(0, len(cells), max(1, len(cells) // _SAMPLE))).to_pylist()
    return [cell.strip(PADDING) for cell in some if cell and not is_missing(cell)]


class Parsed(NamedTuple):
    values: F64
    """NaN where a cell is missing or bad."""
    bad: Bools
    """The cells that are neither a finite number nor missing."""
    near_misses: int
    """How many of the bad cells are numbers in some other notation."""


@dataclass(frozen=True)
class Notation:
    """How one table writes its numbers."""

    decimal: str = "."
    options: ReadOptions = field(default_factory=ReadOptions)
    is_known: bool = False
    """Whether the decimal mark was declared or seen, and not merely assumed."""

    @cached_property
    def _missing(self) -> pa.Array:
        spellings = {form(word) for word in _MISSING for form in (str, str.upper, str.title)}
        return pa.array(sorted(spellings | {"NaN", "NaT", *self.options.missing}))

    def _missing_numbers(self, kind: pa.DataType) -> F64:
        """Return the declared codes as a column of this type holds them: rounded, in float32."""
        number = rf"[-+]?(?:[0-9]+[.{self.decimal}]?[0-9]*|\.[0-9]+){_EXPONENT}"
        words = [word for word in self.options.missing if re.fullmatch(number, word)]
        codes = np.array([float(word.replace(",", ".")) for word in words])
        width = f"f{kind.bit_width // 8}" if pa.types.is_floating(kind) else "f8"
        with np.errstate(over="ignore"):
            return codes.astype(width).astype(np.float64)

    def present(self, text: pa.Array) -> pa.Array:
        """Put null in place of each spelling of "missing", in text without padding."""
        return pc.if_else(pc.is_in(text, self._missing), pa.scalar(None, text.type), text)

    @property
    def _grouping(self) -> str:
        return "," if self.decimal == "." else "."

    @cached_property
    def _pattern(self) -> str:
        fraction, mark = f"[{self.decimal}][0-9]*", f"[{self._grouping}]"
        lead = "[1-9][0-9]{0,2}"
        forms = [
            f"(?:[0-9]+(?:{fraction})?|{fraction}[0-9]){_EXPONENT}",
            f"{lead}(?:{_GAP}[0-9]{{3}})+(?:{fraction})?",
            f"{lead}(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}{fraction}",
            # A single mark and no fraction, as in 1,234, reads both ways: the user must say.
            f"{lead}(?:{mark}[0-9]{{3}}){{{1 if self.options.thousands else 2},}}",
        ]
        return f"[-+]?(?:{'|'.join(forms)})"

    def parse(self, cells: pa.Array) -> Parsed:
        """Read a column of any type."""
        cells, near_misses = plain(cells), 0
        if is_text(cells.type):
            values, bad, near_misses = self._parse_text(cells)
        elif is_number(cells.type) or pa.types.is_boolean(cells.type):
            values, bad = _floats(cells), np.zeros(len(cells), np.bool_)
        else:
            values, bad = np.full(len(cells), np.nan), flags(cells.is_valid())
        infinite = np.isinf(values)
        values[infinite] = np.nan
        if self.options.missing:
            values[np.isin(values, self._missing_numbers(cells.type))] = np.nan
        return Parsed(values, bad | infinite, near_misses + int(infinite.sum()))

    def parse_all(self, columns: Sequence[pa.Array]) -> Iterator[Parsed]:
        """Read columns of one length. Short ones go together, as each call to Arrow takes time."""
        n = len(columns[0]) if columns else 0
        size = max(1, _BATCH_CELLS // max(n, 1))
        for _, alike in itertools.groupby(columns, lambda cells: cells.type):
            while batch := list(itertools.islice(alike, size)):
                if len(batch) > 1 and not pa.types.is_dictionary(batch[0].type):
                    values, bad, _ = self.parse(pa.concat_arrays(batch))
                    shape = len(batch), n
                    parts = zip(batch, values.reshape(shape), bad.reshape(shape), strict=True)
                    # Near misses are counted for each column by itself.
                    yield from (self.parse(c) if b.any() else Parsed(v, b, 0) for c, v, b in parts)
                else:
                    yield from map(self.parse, batch)

    def _parse_plain(self, text: pa.Array) -> Parsed | None:
        """Read a column in which every cell is a number as programs write them, or null."""
        if self.decimal == ".":
            with contextlib.suppress(pa.ArrowInvalid):
                _floats(text[:64])  # failing is slow, so let a column of words fail early
                return Parsed(_floats(text), np.zeros(len(text), np.bool_), 0)
        return None

    def _parse_text(self, cells: pa.Array) -> Parsed:
        # Most columns need no tidying, unless a declared word such as "inf" reads as a number.
        if not self.options.missing and (parsed := self._parse_plain(cells)):
            return parsed
        text = self.present(pc.utf8_trim(cells, PADDING))
        if parsed := self._parse_plain(text):
            return parsed
        values, bad = np.full(len(text), np.nan), flags(text.is_valid())
        start = "|".join([r"[^A-Za-z0-9]{0,3}[0-9]", r"[-−(]?" + _CURRENCY, *self._units])
        where = np.flatnonzero(flags(pc.match_substring_regex(text, f"^(?:{start})")))
        text = self._tidy(text.take(where))
        good = matches(text, self._pattern)
        digits = pc.replace_substring_regex(text.filter(good), f"[{self._grouping}]|{_GAP}", "")
        values[where[good]] = _floats(pc.replace_substring(digits, ",", "."))
        bad[where[good]] = False
        return Parsed(values, bad, _count_near_misses(text.filter(~good)))

    @property
    def _units(self) -> list[str]:
        longest_first = sorted(filter(None, self.options.units), key=len, reverse=True)
        return ["".join(f"\\x{{{ord(letter):x}}}" for letter in unit) for unit in longest_first]

    def _tidy(self, text: pa.Array) -> pa.Array:
        """Take off the declared units, and put any kind of minus in front."""
        text = pc.replace_substring(text, "−", "-")
        if self._units:
            unit = f"[ \u00a0]*(?:{'|'.join(self._units)})[ \u00a0]*"
            text = pc.replace_substring_regex(text, rf"^([-(]?){unit}|{unit}(\)?)$", r"\1\2")
        for end, pattern in ((")", r"^\(([0-9].*)\)$"), ("-", r"^([0-9].*)-$")):
            if pc.any(pc.ends_with(text, end)).as_py():
                text = pc.replace_substring_regex(text, pattern, r"-\1")
        return text

    def advice(self, cell: str) -> str:
        """Say what is wrong with a bad cell, and which option settles it."""
        cell = cell.strip(PADDING)
        if re.fullmatch(rf"[-+−(]?[1-9][0-9]{{0,2}}[{self._grouping}][0-9]{{3}}[-)]?", cell):
            mark = self._grouping
            return (
                f"where '{mark}' may be a thousands separator or a decimal mark: "
                f'pass --thousands "{mark}" or --decimal "{mark}"'
            )
        if ONLY[self._grouping].fullmatch(cell):
            kind = "comma" if self._grouping == "," else "point"
            return (
                f"with a decimal {kind}, unlike the rest of the table: correct it, or pass "
                f'--decimal "{self._grouping}" if that is the rule'
            )
        if (unit := _unit_of(cell)) and unit not in self.options.units:
            return f"a number with a unit: pass --unit {as_argument(unit)} to read the number alone"
        return "which is not a finite number: correct it, or pass --lenient to count it as missing"


def _floats(cells: pa.Array) -> F64:
    if pa.types.is_decimal(cells.type):  # a direct cast can miss the nearest float
        cells = cells.cast(pa.string())
    exact = pc.cast(cells, pa.float64(), safe=False)
    return np.array(exact.to_numpy(zero_copy_only=False), dtype=np.float64)


def _count_near_misses(text: pa.Array) -> int:
    """Count the numbers in a foreign notation, and those that share the commonest unit.

    Codes such as 12A, 12B and 12C have no one unit, so they stay text.
    """
    count = int(matches(text, ANY_NUMBER).sum())
    cells = sample_of(text)
    units = Counter(filter(None, map(_unit_of, cells)))
    return count + (len(text) * max(units.values()) // len(cells) if units else 0)
