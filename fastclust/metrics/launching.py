"""Calling a kernel on so few rows that the call's own overhead matters."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust_kernels.runtime.jit import Kernel

SHORT = 2e7
"""Work that is over before it would pay to ask how many threads are free."""


@functools.cache
def serial_twin(kernel: Kernel[..., Any], *dtypes: np.dtype[Any]) -> Callable[..., Any]:
    """The compiled function itself, which spares a short call the checks of its arguments.

    So each array must be C-contiguous, and have exactly the type and rank that the kernel declares.
    """
    function: Any = kernel.compiled(tuple(dtype.name for dtype in dtypes), parallel=False)
    entry: Callable[..., Any] = function.get_overload(function.signatures[0])
    return entry
