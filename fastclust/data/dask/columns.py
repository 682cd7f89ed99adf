"""Results for the rows of a Dask frame, which stay with their rows when assigned to it.

To ``frame.assign``, a Dask array is a separate computation that is matched by position. It would
run a join a second time, and could get another order. But ``assign`` also takes a callable, so the
arrays here are callable, and answer with a series on the frame's own partitions.
"""

import functools
from collections.abc import Callable
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from fastclust.data.dask.frames import frame_rows, share_partitions
from fastclust.data.dask.partitions import Call, Layout, single_use
from fastclust.data.dask.ties import keep_first, ties_dropped, ties_kept
from fastclust_kernels.runtime.threads import serial


def _table(layout: Layout, calls: list[Call], dtype: Any, part: Any, partition_info: Any) -> Any:
    """A column for each call."""
    index, table = partition_info["number"], np.empty((len(part), len(calls)), dtype)
    if len(part):
        rows = frame_rows(layout, index, part)
        block = single_use(rows, layout, 0, len(part), f"Block {index} of X")
        with serial():
            for column, call in enumerate(calls):
                table[:, column] = call(block)
    return pd.DataFrame(table, part.index)


def _tabulate(frame: Any, layout: Layout, calls: list[Call], dtype: Any) -> Any:
    meta = pd.DataFrame(np.empty((0, len(calls)), dtype), frame._meta.index)
    function = functools.partial(_table, layout, calls, dtype)
    return frame.map_partitions(function, meta=meta, enforce_metadata=False)


def series_of(frame: Any, layout: Layout, call: Call, dtype: Any) -> Any:
    """``call`` must not depend on the rows' numbers, since Dask may merge the partitions."""
    return _tabulate(frame, layout, [call], dtype)[0]


def _settle(table: Any, ranks: Any, kept: int) -> Any:
    return pd.Series(keep_first(table[0], table[1], ranks, kept), table.index)


def series_of_labels(
    frame: Any, layout: Layout, call: Call, last_tie: int, kept: int, dropped: int
) -> Any:
    """Labels that keep the first ``kept`` tied rows of the whole frame."""
    calls = [Call(ties_kept, call, last_tie), Call(ties_dropped, call, last_tie)]
    if not dropped:
        return series_of(frame, layout, calls[0], np.int32)
    table = _tabulate(frame, layout, calls, np.int32)
    tied = (table[0] != table[1]).astype(np.int64)
    meta = pd.Series([], frame._meta.index, np.int32)
    return dd.map_partitions(_settle, table, tied.cumsum(), kept, meta=meta, align_dataframes=False)


class Column(da.Array):
    """A Dask array with a value for each row of a frame, which ``frame.assign`` lines up."""

    __slots__ = ()
    _series: Callable[[], Any]
    _positional: bool
    """Whether the frame's rows have an order, so that another frame can be matched by it."""

    def __call__(self, frame: Any) -> Any:
        lazy = isinstance(frame, dd.DataFrame)
        if lazy and share_partitions(frame, series := self._series()):
            return series
        if not self._positional:
            raise ValueError(
                "These values are for a joined, sorted or shuffled Dask frame, whose rows have no "
                "fixed order. Assign them to that frame, before computing or persisting it."
            )
        return dd.from_dask_array(self, index=frame.index) if lazy else np.asarray(self)


def as_column(array: Any, series: Callable[[], Any], positional: bool) -> Any:
    """Turn a new array into a ``Column``, whose constructor would vary with Dask's settings."""
    array.__class__ = Column
    array._series, array._positional = series, positional
    return array


def _derived(series: Callable[[], Any], name: str, dtype: Any, *args: Any) -> Any:
    return getattr(series(), name)(*args).astype(dtype)


def _elementwise(name: str) -> Callable[..., Any]:
    """An operation with constants, as in ``labels == -1``, gives a ``Column`` again."""

    def method(self: Column, *args: Any, **options: Any) -> Any:
        result = getattr(da.Array, name)(self, *args, **options)
        constants = name == "astype" or all(map(np.isscalar, args))
        if options or not constants or result is self or result is NotImplemented:
            return result
        series = functools.partial(_derived, self._series, name, result.dtype, *args)
        return as_column(result, series, self._positional)

    return method


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "invert", "abs"):
    setattr(Column, f"__{_name}__", _elementwise(f"__{_name}__"))
for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(Column, f"__{_name}__", _elementwise(f"__{_name}__"))
    setattr(Column, f"__r{_name}__", _elementwise(f"__r{_name}__"))
Column.astype = _elementwise("astype")  # type: ignore[method-assign]
