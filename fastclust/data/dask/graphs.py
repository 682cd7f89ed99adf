"""Dask arrays as graphs of tasks, with or without the ``array.query-planning`` setting."""

import functools
import re
import uuid
from collections.abc import Callable
from typing import Any

import dask.array as da
from dask.core import flatten
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef

_UNORDERED = re.compile("zpartd-|shuffle-transfer-|hash-join-transfer-")


def plans_queries() -> bool:
    return not hasattr(da.Array, "to_delayed")


def _chunks(sizes: Any, empty: Any) -> tuple[Any, ...]:
    return tuple(sizes), *((width,) for width in empty.shape[1:])


def array_from(
    graph: dict[Any, Any], keys: list[Any], function: Callable[..., Any], sizes: Any, empty: Any
) -> Any:
    """An array of blocks like ``empty``. Block i is ``function(i, the value of keys[i])``."""
    name, graph = f"fastclust-rows-{uuid.uuid4().hex}", dict(graph)
    blocks = [(name, index, *[0] * (empty.ndim - 1)) for index in range(len(keys))]
    for index, (block, key) in enumerate(zip(blocks, keys, strict=True)):
        graph[block] = Task(block, function, index, TaskRef(key))
    if not plans_queries():
        return da.Array(graph, name, _chunks(sizes, empty), meta=empty)
    from dask.array._array_expr._collection import from_graph

    return from_graph(graph, empty, _chunks(sizes, empty), blocks, name)


def _numbered(function: Callable[..., Any], values: Any, block_id: Any = None) -> Any:
    return function(block_id[0], values)


def map_rows(array: Any, function: Callable[..., Any], sizes: Any, empty: Any) -> Any:
    """As ``array_from``, on the blocks of an array."""
    if plans_queries():  # then map_blocks cannot take blocks of unknown length
        blocks = delayed_blocks(array)
        return array_from(blocks[0].dask, [block.key for block in blocks], function, sizes, empty)
    return array.map_blocks(
        functools.partial(_numbered, function),
        name=f"fastclust-rows-{uuid.uuid4().hex}",
        chunks=_chunks(sizes, empty),
        drop_axis=1 if empty.ndim == 1 else None,
        meta=empty,
    )


def delayed_blocks(array: Any) -> list[Any]:
    if not plans_queries():
        return list(array.to_delayed().ravel())
    array = array.optimize()
    graph = array.__dask_graph__()
    return [Delayed(key, graph) for key in flatten(array.__dask_keys__())]


def has_shuffle(array: Any) -> bool:
    """Whether rows pass through a shuffle on disk or between workers, as in a join or a sort.

    Such a shuffle appends rows to a partition in the order in which tasks happen to finish.
    """
    graph = array.__dask_graph__()
    layers = getattr(graph, "layers", {"": graph}).values()
    # A data frame's tasks are always spelt out. Other layers may be large, and are left unbuilt.
    built = (layer for layer in layers if isinstance(layer, dict) or layer.is_materialized())
    names = {key[0] if isinstance(key, tuple) else key for layer in built for key in layer}
    return any(_UNORDERED.search(str(name)) for name in names)
