"""How kernels are compiled, cached and launched.

A ``kernel`` is a parallel driver that Python calls. A ``routine`` is a serial piece that
only compiled code calls. Nothing is compiled before its first use.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar, cast

import joblib
import numba

from fastclust_kernels.runtime.digest import digest

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Full fastmath would make isnan and isinf return False.
_REORDER = {"reassoc", "contract"}


class _Process:
    """What a fork must reset. Numba's workqueue layer aborts on concurrent launches."""

    launch = threading.Lock()
    forked_from_openmp = False


class _Thread(threading.local):
    serial = False


_thread = _Thread()


def _after_fork() -> None:
    _Process.launch = threading.Lock()
    with contextlib.suppress(ValueError):  # raised when no thread has started yet
        _Process.forked_from_openmp = numba.threading_layer() == "omp"  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextlib.contextmanager
def serial() -> Iterator[None]:
    """Run this thread's kernels on this thread alone, for callers with their own pool."""
    before, _thread.serial = _thread.serial, True
    try:
        yield
    finally:
        _thread.serial = before


@functools.cache
def _allowed_cpus() -> int:
    return int(joblib.cpu_count())  # unlike Numba, this knows a container's quota


def threads() -> int:
    """Return the number of threads that a kernel launched from here would use."""
    if _thread.serial or _Process.forked_from_openmp:
        return 1
    return min(int(numba.get_num_threads()), _allowed_cpus())


@contextlib.contextmanager
def at_most(count: int) -> Iterator[None]:
    """Launch this thread's kernels on no more than ``count`` threads."""
    before = numba.get_num_threads()
    numba.set_num_threads(min(before, count))
    try:
        yield
    finally:
        numba.set_num_threads(before)


class Kernel(Generic[P, R]):
    """A function compiled with ``njit(parallel=True)``, and its serial twin."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        # Read now: after an upgrade, the files no longer describe the code in this process.
        self._digest = digest(Path(function.__code__.co_filename))
        functools.update_wrapper(self, function)

    def _compile(self, parallel: bool) -> Callable[P, R]:
        source = self._function
        twin = FunctionType(source.__code__, source.__globals__, None, source.__defaults__)
        # The qualified name names the cache file.
        twin.__qualname__ = f"{source.__name__}_{'par' if parallel else 'ser'}_{self._digest}"
        options = {"parallel": parallel, "nogil": True, **_OPTIONS}
        try:
            return cast(Callable[P, R], numba.njit(cache=True, **options)(twin))
        except RuntimeError:  # no writable cache directory
            return cast(Callable[P, R], numba.njit(**options)(twin))

    @functools.cached_property
    def parallel(self) -> Callable[P, R]:
        return self._compile(parallel=True)

    @functools.cached_property
    def serial(self) -> Callable[P, R]:
        return self._compile(parallel=False)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if _thread.serial or _Process.forked_from_openmp:
            return self.serial(*args, **kwargs)
        with _Process.launch:
            if _allowed_cpus() >= numba.config.NUMBA_NUM_THREADS:  # type: ignore[attr-defined]
                return self.parallel(*args, **kwargs)
            with at_most(_allowed_cpus()):  # threads beyond a quota would spin it away
                return self.parallel(*args, **kwargs)


class SerialKernel(Kernel[P, R]):
    """A cached entry point for work that is sequential by nature, or too small to share."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.serial(*args, **kwargs)


kernel = Kernel
serial_kernel = SerialKernel


def _callee(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    options = {"no_cpython_wrapper": True, **_OPTIONS, **options}
    return cast(Callable[P, R], numba.njit(**options)(function))


def routine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a callee that neither allocates nor returns arrays, so counts no references."""
    return _callee(function, _nrt=False)


def reordering_routine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a ``routine`` whose sums may be reordered, so that they vectorise."""
    return _callee(function, _nrt=False, fastmath=_REORDER)


def allocating_routine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a callee that makes arrays of its own."""
    return _callee(function, _nrt=True)


def inline_routine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a ``routine`` that runs once for each row, where a call would cost too much."""
    return _callee(function, _nrt=False, forceinline=True)
