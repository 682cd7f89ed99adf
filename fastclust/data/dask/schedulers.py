"""The two ways to run a pass over the blocks of a Dask array."""

import pickle
import uuid
from collections.abc import Callable
from typing import Any

import cloudpickle
from dask.base import compute, get_scheduler
from dask.core import flatten
from dask.delayed import delayed

from fastclust.data.dask.partitions import Partition
from fastclust.data.memos import allowance_per_row

Calls = dict[int, Callable[..., Any]]
"""For some blocks, by number, the function of each."""


def _keys(name: str, blocks: Any) -> list[str]:
    token = uuid.uuid4().hex
    return [f"fastclust-{name}-{token}-{index}" for index in blocks]


class Local:
    """Without a cluster, blocks are computed afresh for each pass, since all may not fit."""

    rereads = True

    def __init__(self, array: Any) -> None:
        self._blocks = array.to_delayed().ravel().tolist()

    def lengths(self) -> list[int]:
        return list(compute(*map(delayed(len), self._blocks)))

    def place(self, partitions: list[Partition]) -> None:
        self._partitions, layout = partitions, partitions[0].layout
        n = sum(partition.n for partition in partitions)
        for partition in partitions:
            partition.allowance = allowance_per_row(n, layout.width * layout.dtype.itemsize)

    def run(self, calls: Calls) -> list[Any]:
        tasks = [
            delayed(self._partitions[index].run, name=key)(self._blocks[index], call)
            for (index, call), key in zip(calls.items(), _keys("pass", calls), strict=True)
        ]
        return list(compute(*tasks))


def _beside(values: Any, partition: Partition) -> Partition:
    """Depending on the block makes the scheduler put its partition on the same worker."""
    return partition


def _run(values: Any, partition: Partition, call: bytes) -> Any:
    return partition.run(values, pickle.loads(call))


class Cluster:
    """Blocks stay on their workers. The scheduler makes again whatever a worker takes with it."""

    rereads = False

    def __init__(self, array: Any, client: Any) -> None:
        held = client.persist(array)
        futures = {future.key: future for future in client.futures_of(held)}
        self._client, self._blocks = client, [futures[key] for key in flatten(held.__dask_keys__())]

    def _map(self, name: str, function: Callable[..., Any], *columns: list[Any]) -> list[Any]:
        keys = _keys(name, range(len(columns[0])))
        return list(self._client.map(function, *columns, key=keys))

    def _gather(self, futures: list[Any]) -> list[Any]:
        try:
            return list(self._client.gather(futures))
        finally:  # the client keeps a failed future's traceback, which holds all the blocks
            for future in futures:
                future.release()

    def lengths(self) -> list[int]:
        return self._gather(self._map("count", len, self._blocks))

    def place(self, partitions: list[Partition]) -> None:
        self._partitions = self._map("memo", _beside, self._blocks, partitions)

    def run(self, calls: Calls) -> list[Any]:
        # Pickled here, arrays arrive aligned and as writable as they left, as the kernels expect.
        pickled = {call: cloudpickle.dumps(call) for call in set(calls.values())}
        futures = self._map(
            "pass", _run, [self._blocks[index] for index in calls],
            [self._partitions[index] for index in calls], [pickled[c] for c in calls.values()],
        )  # fmt: skip
        return self._gather(futures)


def scheduler_for(array: Any) -> Local | Cluster:
    """Run where ``array.compute()`` would."""
    client = getattr(get_scheduler(collections=[array]), "__self__", None)
    return Cluster(array, client) if hasattr(client, "gather") else Local(array)
