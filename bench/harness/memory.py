"""Two measures of the memory that a call takes beyond what the process already had."""

import contextlib
import ctypes
import gc
import math
import platform
import re
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


def allocated(call: Callable[[], Any]) -> int:
    """The peak of bytes asked for by Python, NumPy and Numba. It repeats from run to run."""
    gc.collect()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _high_water() -> int:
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
                before = _high_water()
        yield
        self[name] = before if math.isnan(before) else max(0, _high_water() - before)
