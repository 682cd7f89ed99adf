"""Names for the array types that kernels exchange."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
"""float32 or float64, whichever the data has."""
F32: TypeAlias = NDArray[np.float32]
F64: TypeAlias = NDArray[np.float64]
I32: TypeAlias = NDArray[np.int32]
I64: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

signed = cast(Callable[[Any], int], np.int64)
"""Make an index an int64. Numba would compile a routine again for each literal or other width."""


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Return a C-contiguous read-only view, the one layout that kernels are compiled for."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
