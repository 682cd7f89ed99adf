"""Keys of any type, and the groups that they make."""

import contextlib
import datetime
import itertools
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fastclust.data import UNIT_WEIGHTS
from fastclust.data.distinct import distinct_rows
from fastclust.data.vectors import as_array
from fastclust_kernels.arrays import I32, Bools

Keys = NDArray[Any]


def as_objects(keys: Any) -> Keys:
    """A vector with one object for each key, also if that is a tuple."""
    return np.fromiter(keys, object, len(keys))


def _unnested(groups: Any) -> Any:
    """A column of structs as tuples. In a matrix, large integers beside floats would be rounded."""
    column = nw.from_native(groups, series_only=True)
    if not isinstance(kind := column.dtype, nw.Struct):
        return groups
    fields = [column.struct.field(field.name).to_list() for field in kind.fields]
    return fields[0] if len(fields) == 1 else list(zip(*fields, strict=True))


def as_keys(groups: Any, n: int) -> Keys:
    """A vector of n keys. Several columns make tuples."""
    if nw.dependencies.is_into_dataframe(groups):
        frame = nw.from_native(groups, eager_only=True)
        groups = frame[:, 0].to_native() if len(frame.columns) == 1 else frame.rows()
    if nw.dependencies.is_into_series(groups):
        groups = _unnested(groups)
    if isinstance(groups, list | tuple):  # NumPy would turn 1 into "1", or 2**63 + 1 into a float
        if groups and hasattr(groups[0], "__dlpack__"):  # equal tensors have unequal hashes
            groups = [key.tolist() if hasattr(key, "__dlpack__") else key for key in groups]
        keys = as_objects(groups)
    elif np.ma.is_masked(groups):
        keys = np.where(np.ma.getmaskarray(groups), np.array(None), groups.astype(object))
    else:
        keys = np.asarray(as_array(groups, "groups"))
        if keys.dtype.kind == "f" and nw.dependencies.is_into_series(groups):
            column = nw.from_native(groups, series_only=True)
            if column.dtype.is_integer():  # it has nulls, for which the integers were rounded
                keys = as_objects(column.to_list())
    if keys.ndim == 2 and keys.shape[1] == 1:
        keys = keys[:, 0]
    if keys.ndim == 2:
        keys = as_objects(list(map(tuple, keys.tolist())))
    if keys.shape != (n,):
        raise ValueError(f"groups has shape {keys.shape}, but X has {n} rows.")
    return as_objects(keys.tolist()) if keys.dtype.kind in "VT" else keys


def _is_missing(key: Any) -> bool:
    if isinstance(key, tuple):
        return any(map(_is_missing, key))
    try:
        return key is None or bool(key != key)
    except TypeError:  # pandas's NA is neither equal nor unequal
        return True


def missing(keys: Keys) -> Bools:
    if keys.dtype == object:
        return np.fromiter(map(_is_missing, keys), bool, len(keys))
    unequal: Bools = keys != keys
    return unequal


class Numbered(NamedTuple):
    distinct: Keys
    numbers: I32
    """Which of those each row has."""


def _number_objects(keys: Keys) -> Numbered:
    try:
        numbers = dict(zip(dict.fromkeys(keys), itertools.count()))
    except TypeError:
        for row, key in enumerate(keys):
            try:
                hash(key)
            except TypeError:
                raise TypeError(
                    f"groups has a key that cannot be hashed at row {row}: {key!r}."
                ) from None
        raise
    distinct = as_objects(numbers)
    if {*map(type, distinct)} in ({int}, {float}, {bool}):
        plain = np.array(distinct.tolist())
        distinct = plain if plain.tolist() == distinct.tolist() else distinct
    return Numbered(distinct, np.fromiter(map(numbers.__getitem__, keys), np.int32, len(keys)))


def number(keys: Keys) -> Numbered:
    """Number the keys, in no particular order."""
    if keys.dtype == object or keys.dtype.char in "gG":  # long doubles are padded with any bits
        return _number_objects(keys)
    if keys.dtype.kind in "iu" and (top := int(keys.max())) < len(keys) and keys.min() >= 0:
        seen = np.zeros(top + 1, bool)
        seen[keys] = True
        numbers = keys if seen.all() else (seen.cumsum(dtype=np.int32) - 1).take(keys)
        return Numbered(np.flatnonzero(seen).astype(keys.dtype), numbers.astype(np.int32))
    keys = np.ascontiguousarray(keys + 0.0 if keys.dtype.kind in "fc" else keys)  # -0.0 is 0.0
    words = keys.view(np.uint8).reshape(len(keys), -1)
    if words.shape[1] % 4:
        words = np.pad(words, [(0, 0), (0, -words.shape[1] % 4)])
    found = distinct_rows(words.view(np.float32), UNIT_WEIGHTS)
    return Numbered(keys[found.rows], found.numbers)


def number_in_order(keys: Keys) -> Numbered:
    """Number the keys in rising order, or as they first appear if they cannot be compared."""
    distinct, numbers = number(keys)
    if (absent := missing(distinct)).any():
        raise ValueError(f"groups has no key at row {absent[numbers].argmax()}.")
    with contextlib.suppress(TypeError, ValueError):
        order = distinct.argsort(kind="stable")
        if (np.diff(order) < 0).any():
            return Numbered(distinct[order], order.argsort().astype(np.int32).take(numbers))
    return Numbered(distinct, numbers)


def _comparable(key: Any) -> Any:
    """One object for a date or a duration, whatever its library, its unit and its time zone."""
    if isinstance(key, datetime.datetime) and key.tzinfo:  # Polars and Arrow give NumPy plain UTC
        return key.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(key, np.datetime64 | np.timedelta64):
        coarse = key.astype(f"{key.dtype.kind}8[us]")
        return coarse.item() if coarse == key else key
    return datetime.datetime.combine(key, datetime.time()) if type(key) is datetime.date else key


def number_among(keys: Keys, known: Keys) -> I32:
    """Each key's place among the ``known``, or their count if it has none."""
    distinct, numbers = number(keys)
    if known.dtype == distinct.dtype != object:  # these are in order
        places = np.searchsorted(known, distinct).clip(max=len(known) - 1)
        places[known[places] != distinct] = len(known)
    else:
        known, distinct = (
            a if a.dtype.kind in "mM" else a.astype(object) for a in (known, distinct)
        )
        where = dict(zip(map(_comparable, known), itertools.count()))
        places = np.array([where.get(_comparable(key), len(known)) for key in distinct])
    return places.astype(np.int32).take(numbers)
