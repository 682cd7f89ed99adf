"""How much a form may remember about its blocks between passes."""

from typing import Any

import numpy as np

_LEAST, _MOST = 2**24, 2**29
_SHARE = 0.4  # of the rows' own size: more would be little better than a copy


def allowance_per_row(n: int, row_bytes: int) -> float:
    """The bytes of memo that each of ``n`` rows may have."""
    return min(max(_SHARE * n * row_bytes, _LEAST), _MOST) / n


def _size(value: Any, depth: int = 3) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    parts = value if isinstance(value, tuple | list) else getattr(value, "__dict__", {}).values()
    return sum(_size(part, depth - 1) for part in parts) if depth else 0


def shrink(memo: dict[str, Any], allowance: float) -> None:
    """Forget the largest entries until the arrays of the others fit."""
    if allowance == np.inf:
        return
    for size, key in sorted((_size(value), key) for key, value in memo.items()):
        allowance -= size
        if allowance < 0:
            del memo[key]
