"""The types that kernels exchange, and the annotations from which they are compiled.

A kernel's parameter ``X: Reads[Floats, "n, d"]`` is a C-contiguous matrix that it leaves alone,
and ``labels: Writes[I32, "n"]`` is a vector that it may change. The names of the sizes are for
the reader. A kernel is compiled once for each type that ``Floats`` and ``Indices`` stand for.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
"""float32 or float64, whichever the data has."""
Indices: TypeAlias = NDArray[np.signedinteger[Any]]
"""int32 or int64, whichever a sparse matrix has."""
F32: TypeAlias = NDArray[np.float32]
F64: TypeAlias = NDArray[np.float64]
I8: TypeAlias = NDArray[np.int8]
I32: TypeAlias = NDArray[np.int32]
I64: TypeAlias = NDArray[np.int64]
U32: TypeAlias = NDArray[np.uint32]
Bools: TypeAlias = NDArray[np.bool_]


class Usage(NamedTuple):
    """What ``Reads`` and ``Writes`` record about an array."""

    dimensions: int
    written: bool


class _Annotator:
    def __init__(self, written: bool) -> None:
        self.written = written

    def __getitem__(self, item: tuple[Any, str]) -> Any:
        kind, shape = item
        return Annotated[kind, Usage(shape.count(",") + 1, self.written)]


if TYPE_CHECKING:
    from typing import Annotated as Reads
    from typing import Annotated as Writes
else:
    Reads, Writes = _Annotator(written=False), _Annotator(written=True)

signed = cast(Callable[[Any], int], np.int64)
"""Make an index an int64. Numba would compile a routine again for each literal or other width."""


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Return a C-contiguous read-only view, copying only if the layout is another."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


__all__ = [
    "F32", "F64", "I8", "I32", "I64", "U32", "Bools", "Floats", "Indices", "Reads", "Usage",
    "Writes", "frozen", "signed",
]  # fmt: skip
