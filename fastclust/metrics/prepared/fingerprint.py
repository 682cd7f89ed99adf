"""Telling whether centres are still those that were prepared."""

from typing import Any

import numpy as np

from fastclust.metrics.launching import serial_twin
from fastclust_kernels.prepare.fingerprint import fingerprint


def fingerprint_of(array: Any) -> tuple[Any, ...]:
    """A value that differs between two arrays of floats, but for a chance of about 2⁻³²."""
    values = array if array.itemsize >= 4 else array.astype(np.float32)
    words = np.asarray(values).ravel().view(np.uint32)
    return array.shape, array.dtype, serial_twin(fingerprint)(words)
