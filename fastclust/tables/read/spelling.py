"""Typed cells as text, the way a person would write them."""

import contextlib
import itertools
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.read.notation import flags, is_text, plain
from fastclust_kernels.arrays import I64

_TEXT = pa.large_string()
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def as_text(cells: pa.Array) -> pa.Array:
    """Return a column of any type as text, with "" for null."""
    cells = plain(cells)
    if is_text(cells.type):
        text = cells.cast(_TEXT)
    elif isinstance(cells.type, pa.BaseExtensionType):
        text = pa.array(_extension(cells), _TEXT)
    elif pa.types.is_duration(cells.type):
        ticks, second = cells.cast(pa.int64()).to_pylist(), _TICKS[cells.type.unit]
        text = pa.array([t if t is None else clock(t, second) for t in ticks], _TEXT)
    elif pa.types.is_floating(cells.type):
        text = _floats(cells)
    else:
        try:
            text = _coarsest(cells).cast(_TEXT)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structures and raw bytes
            text = pa.array([_spelled(cell) for cell in _as_python(cells)], _TEXT)
    return text.fill_null("") if text.null_count else text


def _floats(cells: pa.Array) -> pa.Array:
    """Arrow writes an exponent from 1e10 on, where amounts and long ids still have all digits."""
    text, values = cells.cast(_TEXT), cells.to_numpy(zero_copy_only=False)
    sizes = np.abs(values, dtype=np.float64)
    if (long := (sizes >= 1e9) & (sizes < 1e21)).any():
        spelled = [np.format_float_positional(value, trim="-") for value in values[long]]
        return pc.replace_with_mask(text, pa.array(long), pa.array(spelled, text.type))
    return text


def _coarsest(cells: pa.Array) -> pa.Array:
    """Drop the fractions of a second, and the time of day, if no cell has any."""
    with contextlib.suppress(pa.ArrowInvalid):  # the cast would lose something
        if pa.types.is_time(cells.type):
            return cells.cast(pa.time32("s"))
        if pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.timestamp("s", cells.type.tz))
            if cells.type.tz is None and cells.cast(pa.date32()).cast(cells.type).equals(cells):
                return cells.cast(pa.date32())
    return cells


def clock(ticks: int, second: int) -> str:
    """Write a duration as a spreadsheet does, such as 26:00:01.5."""
    seconds, part = divmod(abs(ticks), second)
    fraction = f".{part:0{len(str(second)) - 1}}".rstrip("0") if part else ""
    return (
        f"{'-' * (ticks < 0)}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
    )


def _periods(ordinals: I64, frequency: str) -> list[str]:
    """Spell pandas' periods, which count from 1970."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit == "Q":
        return [f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}" for ordinal in ordinals]
    if unit == "W":
        ends = (7 * ordinals - 4 + _WEEKDAYS.index(anchor or "SUN")).astype("M8[D]")
        return [f"{end - np.timedelta64(6, 'D')}/{end}" for end in ends]
    if unit == "B":
        return [str(day) for day in np.busday_offset(np.datetime64("1970-01-01"), ordinals)]
    unit = {"A": "Y", "H": "h", "T": "m", "min": "m", "S": "s"}.get(unit, unit)
    times = ordinals.astype(f"M8[{unit}]").astype(f"M8[{'m' if unit == 'h' else unit}]")
    return [str(time).replace("T", " ") for time in times]


def _interval_ends(ends: pa.Array) -> list[str]:
    """pandas keeps the point in the ends of a bin of floats, as in (0.0, 30.5]."""
    if pa.types.is_floating(ends.type):
        return [str(end) for end in ends.to_numpy(zero_copy_only=False)]
    return list(as_text(ends).to_pylist())


def _extension(cells: pa.Array) -> list[str]:
    name, stored = cells.type.extension_name, cells.storage
    if name not in ("pandas.period", "pandas.interval"):
        return [_spelled(cell) for cell in _as_python(cells)]
    settings = json.loads(cells.type.__arrow_ext_serialize__())
    if name == "pandas.period":
        texts = _periods(stored.fill_null(0).to_numpy(), settings["freq"])
    else:
        opening = "[" if settings["closed"] in ("left", "both") else "("
        closing = "]" if settings["closed"] in ("right", "both") else ")"
        ends = zip(*map(_interval_ends, stored.flatten()), strict=True)
        texts = [f"{opening}{low}, {high}{closing}" for low, high in ends]
    return [t if valid else "" for t, valid in zip(texts, flags(stored.is_valid()), strict=True)]


def _as_python(cells: pa.Array) -> list[Any]:
    """``to_pylist``, but with nanoseconds as text, since only pandas has objects for them."""
    cells = plain(cells)
    if "[ns" not in str(getattr(cells.type, "storage_type", cells.type)):
        return list(cells.to_pylist())
    cells = getattr(cells, "storage", cells)
    if pa.types.is_map(cells.type):
        cells = cells.cast(pa.list_(cells.type.field(0).type))
    values: list[Any]
    if pa.types.is_struct(cells.type):
        names, fields = cells.type.names, map(_as_python, cells.flatten())
        values = [dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True)]
    elif pa.types.is_nested(cells.type):
        items, lengths = iter(_as_python(cells.flatten())), cells.value_lengths().to_pylist()
        values = [list(itertools.islice(items, length or 0)) for length in lengths]
    else:
        values = as_text(cells).to_pylist()
    return [v if valid else None for v, valid in zip(values, flags(cells.is_valid()), strict=True)]


def _spelled(cell: object) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=_spelled)
    return "" if cell is None else cell.hex() if isinstance(cell, bytes) else str(cell)
