"""Results for the rows of a Dask frame, as series on the frame's own partitions."""

import functools
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from fastclust.data.dask.frames import frame_rows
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
