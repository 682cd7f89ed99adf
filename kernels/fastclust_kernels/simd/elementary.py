"""``exp`` and ``log`` of sixteen float64 values at once, right to a few units in the last place."""

import math
from typing import Any

from llvmlite import ir

from fastclust_kernels.runtime.jit import inline_routine
from fastclust_kernels.simd.vector import (
    add,
    divide,
    intrinsic,
    maximum,
    multiply,
    multiply_add,
    splat16,
    subtract,
    where_less,
)

_BIAS, _MANTISSA = 1023, 52
_ROUNDER = 2.0**_MANTISSA + _BIAS
"""Adding this rounds a small number, and leaves it in the low bits as an exponent field."""
_LN2_HEAD = round(math.log(2.0) * 2**32) / 2**32  # short, so that its multiples are exact
_LN2_TAIL = -4.2009150726810846e-11
_EXP_SERIES = tuple(1.0 / math.factorial(power) for power in range(12, -1, -1))
_LOG_SERIES = tuple(2.0 / power for power in range(19, 0, -2))
LEAST_EXPONENT = -700.0


def _on_bits(operation: Any) -> Any:
    """Make an intrinsic that treats each lane as a 64-bit integer."""

    def typed(typer: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            words = ir.VectorType(ir.IntType(64), vector.lanes)
            parts = (builder.bitcast(part, words) for part in vector.split(builder, args[0]))
            results = (operation(builder, part, words) for part in parts)
            return vector.join(builder, [builder.bitcast(r, vector.register) for r in results])

        return vector(vector), emit

    return intrinsic(typed)


_raise_field = _on_bits(lambda builder, bits, words: builder.shl(bits, words(_MANTISSA)))
_lower_field = _on_bits(
    lambda builder, bits, words: builder.or_(
        builder.lshr(bits, words(_MANTISSA)), words((_BIAS + _MANTISSA) << _MANTISSA)
    )
)


@inline_routine
def exp16(x: Any, least: float) -> Any:
    """``exp(x)`` for ``x < 700``; zero below ``least``, which is ``LEAST_EXPONENT`` or more."""
    bounded = maximum(x, splat16(least))
    field = multiply_add(bounded, splat16(1.0 / math.log(2.0)), splat16(_ROUNDER))
    twos = subtract(field, splat16(_ROUNDER))
    rest = multiply_add(twos, splat16(-_LN2_HEAD), bounded)
    rest = multiply_add(twos, splat16(-_LN2_TAIL), rest)
    series = splat16(_EXP_SERIES[0])
    for term in _EXP_SERIES[1:]:
        series = multiply_add(series, rest, splat16(term))
    return where_less(x, splat16(least), splat16(0.0), multiply(series, _raise_field(field)))


@inline_routine
def log16(x: Any) -> Any:
    """``log(x)`` for ``1e-307 < x < 1e307``."""
    twos = subtract(_lower_field(multiply(x, splat16(math.sqrt(2.0)))), splat16(_ROUNDER))
    near_one = multiply(x, _raise_field(subtract(splat16(_ROUNDER), twos)))
    odd = divide(subtract(near_one, splat16(1.0)), add(near_one, splat16(1.0)))
    square, series = multiply(odd, odd), splat16(_LOG_SERIES[0])
    for term in _LOG_SERIES[1:]:
        series = multiply_add(series, square, splat16(term))
    return multiply_add(twos, splat16(math.log(2.0)), multiply(odd, series))
