"""Measures of the memory that a call takes."""

import contextlib
import ctypes
import gc
import math
import multiprocessing
import platform
import re
import threading
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil


def allocated(call: Callable[[], Any]) -> int:
    """The peak of bytes asked for by Python, NumPy and Numba. It repeats from run to run."""
    gc.collect()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_private(call: Callable[[], Any]) -> int:
    """The most resident bytes of this process during a call, without the pages of files."""
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))

    threading.Thread(target=watch, daemon=True).start()
    try:
        call()
    finally:
        done.set()
    return peak[0]


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that measures its whole process, where no earlier section has left pages."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_resident() -> float:
    """The most bytes that this process has had resident, or NaN if this is not Linux.

    ``getrusage`` would not do, as a new process inherits its parent's figure.
    """
    if platform.system() != "Linux":
        return math.nan
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class Resident(dict[str, float]):
    """The rise of the resident set in bytes, by name. It sees any library's allocator.

    Only Linux with glibc can reset the peak; elsewhere the figure is NaN.
    """

    @contextlib.contextmanager
    def watch(self, name: str) -> Iterator[None]:
        before = math.nan
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)  # or the pages that others freed would come free
            with contextlib.suppress(OSError):
                Path("/proc/self/clear_refs").write_text("5")
                before = peak_resident()
        yield
        self[name] = before if math.isnan(before) else max(0, peak_resident() - before)
