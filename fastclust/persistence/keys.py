"""The keys of groups, as values that a model file can hold."""

import datetime
import decimal
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.solvers.groups.keys import Keys, as_objects

_MICROSECOND = datetime.timedelta(microseconds=1)
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "microseconds": (
        datetime.timedelta,
        lambda span: str(span // _MICROSECOND),
        lambda text: int(text) * _MICROSECOND,
    ),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
}
"""For each tag: the type, and how to write and read it. A subclass comes before its base."""


def _write(key: Any) -> Any:
    if isinstance(key, np.datetime64 | np.timedelta64):
        return {key.dtype.str: str(key.astype(np.int64))}
    key = key.item() if isinstance(key, np.generic) else key
    if isinstance(key, tuple):
        return [_write(part) for part in key]
    if isinstance(key, int | float | str):
        return key
    for tag, (kind, write, read) in _AS_TEXT.items():
        if isinstance(key, kind) and read(write(key)) == key:
            return {tag: write(key)}
    raise TypeError(
        f"The key {key!r} cannot be saved: a model file holds no code. Use numbers, strings or "
        "dates as keys, or pickle the model if you trust where the file will be kept."
    )


def _read(stored: Any) -> Any:
    if isinstance(stored, list):
        return tuple(map(_read, stored))
    if isinstance(stored, dict):
        ((tag, text),) = stored.items()
        return _AS_TEXT[tag][2](text) if tag in _AS_TEXT else np.array(int(text)).view(tag)[()]
    return stored


def to_stored(keys: Keys) -> Any:
    if keys.dtype.kind in "biuf":
        return keys
    if keys.dtype.kind in "mM":
        return {"type": keys.dtype.str, "keys": keys.astype(np.int64)}
    return {"type": keys.dtype.kind, "keys": [_write(key) for key in keys.tolist()]}


def from_stored(stored: Any) -> Keys:
    if isinstance(stored, np.ndarray):
        return stored
    kind, keys = stored["type"], stored["keys"]
    if isinstance(keys, np.ndarray):
        if np.dtype(kind).kind not in "mM":
            raise ValueError(f"its keys have the type {kind[:40]}")
        return keys.astype(kind)
    return as_objects([_read(key) for key in keys]).astype(kind if kind in ("U", "S") else object)
