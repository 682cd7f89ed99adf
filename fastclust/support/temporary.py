"""Arrays in temporary files, whose memory the operating system can reclaim."""

import contextlib
import math
import os
import shutil
import tempfile
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def array_on_disk(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialised array. Its file has no name, and ends with it."""
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # or a full disk would show only as a bus error
            os.posix_fallocate(file.fileno(), 0, math.prod(shape) * np.dtype(dtype).itemsize)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def spare_array_on_disk(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any] | None:
    """The same for an array that only saves time: None unless it leaves half of the free space."""
    with contextlib.suppress(OSError):
        free = shutil.disk_usage(tempfile.gettempdir()).free
        if math.prod(shape) * np.dtype(dtype).itemsize <= free / 2:
            return array_on_disk(shape, dtype)
    return None
