"""Dask arrays with a result for each row, which never end up beside another row.

Dask matches an array with a frame by position. It would run a join a second time for the array,
and could get another order. But ``frame.assign`` also takes a callable, so the arrays here are
callable, and answer with a series on the frame's own partitions. Where the rows have no fixed
order, every other way to list the results is refused. They can still be counted and summed.
"""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import dask.array as da
import narwhals as nw
import numpy as np

from fastclust.data.dask.graphs import plans_queries

Series = Callable[[], Any]
"""Plans the same values as a Dask series."""


def _recast(array: Any, kind: Any) -> Any:
    """The same Dask array as an instance of ``kind``."""
    if plans_queries():
        return kind(array.expr)
    return kind(array.dask, array.name, array.chunks, meta=array._meta)


class Column(da.Array):
    """Results for rows that have a fixed order. The subclass is for those that have none."""

    __slots__ = ()
    _series: Series | None = None

    @classmethod
    def of(cls, array: Any, series: Series | None = None) -> Any:
        column = _recast(array, cls)
        column._series = series
        return column

    def __call__(self, frame: Any) -> Any:
        if not nw.dependencies.is_dask_dataframe(frame):
            return np.asarray(self)
        from fastclust.data.dask.frames import share_partitions  # arrays alone need no pandas

        if self._series and share_partitions(frame, series := self._series()):
            return series
        return self._by_position(frame)

    def _by_position(self, frame: Any) -> Any:
        import dask.dataframe as dd

        return dd.from_dask_array(self, index=frame.index)


def _refuse(*args: Any, **options: Any) -> NoReturn:
    raise ValueError(
        "These values are for the rows of a joined, sorted or shuffled Dask frame, which come in "
        "another order each time that they are computed. Assign them to that frame before "
        "computing it, as in frame.assign(label=model.labels_), or call frame = frame.persist() "
        "first and pass that to the model."
    )


def _rebuilt(graph: Any, rebuild: Callable[..., Any], *state: Any, **options: Any) -> Any:
    return Unordered.of(rebuild(graph, *state, **options))


class Unordered(Column):
    """Results for rows that come out of a shuffle."""

    __slots__ = ()
    compute = __array__ = __iter__ = to_dask_dataframe = _by_position = _refuse

    def __len__(self) -> int:
        """pandas asks for this before the values, and Dask's own error would be no help."""
        return _refuse() if np.isnan(self.shape[0]) else int(self.shape[0])

    def __dask_postcompute__(self) -> Any:
        return _refuse, ()

    def __dask_postpersist__(self) -> Any:
        rebuild, state = _recast(self, da.Array).__dask_postpersist__()
        return _rebuilt, (rebuild, *state)

    def __reduce__(self) -> Any:
        return Unordered.of, (_recast(self, da.Array),)


def _derived(name: str, operands: tuple[Any, ...], dtype: Any) -> Any:
    """Apply an elementwise method to the series of the columns among ``operands``."""
    first, *rest = (each._series() if hasattr(each, "_series") else each for each in operands)
    return getattr(first, name)(*rest).astype(dtype)


def _has_series(name: str, operands: tuple[Any, ...]) -> bool:
    """Whether a method works value by value, on constants and on columns that have a series."""
    if name == "astype":
        operands = operands[:1]
    elif name == "__array_ufunc__" and operands[2] == "__call__":
        operands = operands[3:]
    elif name not in _OPERATORS:
        return False
    return all(each._series if isinstance(each, Column) else np.isscalar(each) for each in operands)


def _carrying(name: str) -> Callable[..., Any]:
    """Wrap a method of Dask's arrays, so that a result with the same rows is a column again."""

    def method(self: Column, *args: Any, **options: Any) -> Any:
        result, operands = getattr(da.Array, name)(self, *args, **options), (self, *args)
        if result is self or not (isinstance(result, da.Array) and result.ndim):
            return result
        if not np.array_equal(result.chunks[0], self.chunks[0], equal_nan=True):
            return result
        if options or not _has_series(name, operands):
            return type(self).of(result)
        return type(self).of(result, functools.partial(_derived, name, operands, result.dtype))

    return method


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_OPERATORS = {
    *(f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "invert", "abs")),
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")),
}
_OTHER_METHODS = (
    "__array_function__", "__array_ufunc__", "__getitem__", "__matmul__", "all", "any", "argmax",
    "argmin", "astype", "clip", "copy", "max", "mean", "min", "persist", "round", "sum",
)  # fmt: skip
for _name in (*_OPERATORS, *_OTHER_METHODS):
    setattr(Column, _name, _carrying(_name))
