"""Numbers of twice the precision, as sums of two float64 that are left unrounded."""

from fastclust_kernels.runtime.jit import inline_routine

Doubled = tuple[float, float]


@inline_routine
def exact_sum(a: float, b: float) -> Doubled:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline_routine
def _halves(a: float) -> Doubled:
    """Two numbers of 26 bits, whose products are exact."""
    spread = (2.0**27 + 1.0) * a
    high = spread - (spread - a)
    return high, a - high


@inline_routine
def plus(a: Doubled, b: Doubled) -> Doubled:
    high, low = exact_sum(a[0], b[0])
    return exact_sum(high, low + (a[1] + b[1]))


@inline_routine
def minus(a: Doubled, b: Doubled) -> Doubled:
    return plus(a, (-b[0], -b[1]))


@inline_routine
def times(a: Doubled, b: Doubled) -> Doubled:
    (a_high, a_low), (b_high, b_low), product = _halves(a[0]), _halves(b[0]), a[0] * b[0]
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    return product, lost + (a[0] * b[1] + a[1] * b[0])
