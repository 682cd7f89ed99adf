"""The two ways to run a pass over the blocks of a Dask array."""

import functools
import os
import pickle
import shutil
import tempfile
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cloudpickle
import dask
import numpy as np
from dask import multiprocessing
from dask.base import compute, get_scheduler
from dask.core import flatten
from dask.delayed import delayed
from dask.system import CPU_COUNT

from fastclust.data.dask.graphs import delayed_blocks, plans_queries
from fastclust.data.dask.order import Fingerprint, ReorderedError
from fastclust.data.dask.partitions import Partition
from fastclust.data.memos import allowance_per_row

Calls = dict[int, Callable[..., Any]]
"""For some blocks, by number, the function of each."""
Outcome = tuple[Any, Fingerprint | None]


def _keys(name: str, blocks: Any) -> list[str]:
    token = uuid.uuid4().hex
    return [f"fastclust-{name}-{token}-{index}" for index in blocks]


class Scheduler(ABC):
    """Runs passes. It keeps the blocks' fingerprints, which must outlive any worker."""

    def __init__(self) -> None:
        self._first: dict[int, Fingerprint] = {}

    @abstractmethod
    def lengths(self) -> list[int]:
        """The number of rows in each block."""

    @abstractmethod
    def place(self, partitions: list[Partition]) -> None:
        """Give each block the state with which the next passes read it."""

    @abstractmethod
    def _outcomes(self, calls: Calls) -> list[Outcome]: ...

    def run(self, calls: Calls) -> list[Any]:
        outcomes = self._outcomes(calls)
        self._first |= {i: new for i, (_, new) in zip(calls, outcomes, strict=True) if new}
        return [result for result, _ in outcomes]


def _process_pool() -> ProcessPoolExecutor:
    """A pool like the one that the ``processes`` scheduler would start anew for each pass."""
    os.environ.setdefault("PYTHONHASHSEED", "6640")  # as Dask does: shuffles of bags hash strings
    initializer = functools.partial(
        multiprocessing.initialize_worker_process,
        user_initializer=dask.config.get("multiprocessing.initializer", None),
    )
    workers = dask.config.get("num_workers", None) or CPU_COUNT
    return ProcessPoolExecutor(workers, multiprocessing.get_context(), initializer)


def _save(path: Path, values: Any) -> int:
    np.save(path, np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values)
    return len(values)


class Local(Scheduler):
    """Without a cluster, blocks are computed afresh for each pass, since all may not fit.

    A shuffle is too slow to repeat, so its blocks are computed once and kept in temporary files.
    """

    def __init__(self, array: Any, get: Any, shuffled: bool) -> None:
        super().__init__()
        self._blocks, self._options = delayed_blocks(array), {"scheduler": get}
        self._lengths: list[int] = []
        if get is multiprocessing.get and dask.config.get("pool", None) is None:
            self._options["pool"] = pool = _process_pool()
            weakref.finalize(self, pool.shutdown, cancel_futures=True)
        if shuffled:
            self._spill()

    def _compute(self, tasks: Any) -> list[Any]:
        return list(compute(*tasks, **self._options))

    def _spill(self) -> None:
        parent = dask.config.get("temporary_directory", None)
        folder = tempfile.mkdtemp(prefix="fastclust-", dir=parent)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        paths = [Path(folder, f"{index}.npy") for index in range(len(self._blocks))]
        self._lengths = self._compute(map(delayed(_save), paths, self._blocks))
        self._blocks = [delayed(np.load)(path, mmap_mode="r") for path in paths]

    def lengths(self) -> list[int]:
        return self._lengths or self._compute(map(delayed(len), self._blocks))

    def place(self, partitions: list[Partition]) -> None:
        self._partitions, layout = partitions, partitions[0].layout
        n = sum(partition.n for partition in partitions)
        for partition in partitions:
            partition.allowance = allowance_per_row(n, layout.width * layout.dtype.itemsize)

    def _outcomes(self, calls: Calls) -> list[Outcome]:
        tasks = []
        for (index, call), key in zip(calls.items(), _keys("pass", calls), strict=True):
            partition, first = self._partitions[index], self._first.get(index)
            run = functools.partial(partition.run, call=call, first=first)
            tasks.append(delayed(run, name=key)(self._blocks[index]))
        return self._compute(tasks)


def _beside(values: Any, partition: Partition) -> Partition:
    """Depending on the block makes the scheduler put its partition on the same worker."""
    return partition


def _run(values: Any, partition: Partition, call: bytes, first: bytes) -> Outcome | ReorderedError:
    try:
        return partition.run(values, pickle.loads(call), pickle.loads(first))
    except ReorderedError as error:
        partition.memo.clear()
        return error.with_traceback(None)


class Cluster(Scheduler):
    """Blocks stay on their workers. The scheduler makes again whatever a worker takes with it."""

    def __init__(self, array: Any, client: Any) -> None:
        super().__init__()
        # With query planning, a persisted array's keys are not those of its futures.
        held = client.persist(delayed_blocks(array) if plans_queries() else [array])
        futures = {future.key: future for future in client.futures_of(held)}
        keys = flatten([part.__dask_keys__() for part in held])
        self._client, self._blocks = client, [futures[key] for key in keys]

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

    def _attempt(self, calls: Calls, first: dict[int, Fingerprint]) -> dict[int, Any]:
        # Pickled here, arrays arrive aligned and as writable as they left, as the kernels expect.
        pickled = {call: cloudpickle.dumps(call) for call in set(calls.values())}
        futures = self._map(
            "pass", _run, [self._blocks[index] for index in calls],
            [self._partitions[index] for index in calls], [pickled[c] for c in calls.values()],
            [pickle.dumps(first.get(index)) for index in calls],
        )  # fmt: skip
        return dict(zip(calls, self._gather(futures), strict=True))

    def _outcomes(self, calls: Calls) -> list[Outcome]:
        """A block's row hashes are sent only once it has turned up in another order."""
        brief = {index: first._replace(hashes=None) for index, first in self._first.items()}
        outcomes = self._attempt(calls, brief)
        again = {i: calls[i] for i in calls if isinstance(outcomes[i], ReorderedError)}
        if again:
            outcomes |= self._attempt(again, self._first)
        for outcome in outcomes.values():
            if isinstance(outcome, ReorderedError):
                raise outcome
        return list(outcomes.values())


def client_for(array: Any) -> Any:
    """The client on which ``array.compute()`` would run, or None."""
    client = getattr(get_scheduler(collections=[array]), "__self__", None)
    return client if hasattr(client, "gather") else None


def scheduler_for(array: Any, shuffled: bool) -> Scheduler:
    """Start on the blocks, where ``array.compute()`` would."""
    if (client := client_for(array)) is not None:
        return Cluster(array, client)
    return Local(array, get_scheduler(collections=[array]), shuffled)
