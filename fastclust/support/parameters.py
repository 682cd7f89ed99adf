"""Checks of single parameters. Each returns the value in the type that the solvers expect."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

_LARGEST = 2**62


def whole(name: str, value: Any, least: int = 1, most: int = _LARGEST) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}.")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, got {value}.")
    return int(value)


def number(
    name: str, value: Any, least: float = 0.0, most: float = math.inf, *, strict: bool = False
) -> float:
    """Accept a finite number in ``[least, most]``, or in ``(least, most]`` if ``strict``."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    result = float(value)
    if not (math.isfinite(result) and least <= result <= most) or (strict and result == least):
        lower = f"above {least:g}" if strict else f"at least {least:g}"
        upper = f"at most {most:g}" if most < math.inf else "finite"
        raise ValueError(f"{name} must be {lower} and {upper}, got {value}.")
    return result


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}.")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def generator(random_state: Any) -> np.random.Generator:
    """Accept what scikit-learn accepts, and a ``Generator``. ``None`` follows NumPy's seed."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return np.random.default_rng((random_state or np.random).randint(2**31, size=4))
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(whole("random_state", random_state, 0, 2**128))


def is_auto(n_outliers: Any) -> bool:
    return isinstance(n_outliers, str) and n_outliers == "auto"


def outlier_weight(n_outliers: Any, total: float, counts_rows: bool) -> float:
    """Turn a count or a share into the weight to drop, out of ``total``.

    A share is rounded to a whole count unless there are fractional weights, whose scale is
    arbitrary: 1% of weights that sum to one must not round to nothing.
    """
    if isinstance(n_outliers, bool) or not isinstance(n_outliers, Real):
        kind = ValueError if isinstance(n_outliers, str) else TypeError
        raise kind(f"n_outliers must be a count, a share in [0, 1) or 'auto', got {n_outliers!r}.")
    if isinstance(n_outliers, Integral):
        m = float(whole("n_outliers", n_outliers, 0))
    elif 0.0 <= float(n_outliers) < 1.0:
        m = float(n_outliers) * total
        m = float(math.floor(m + 0.5)) if counts_rows else m
    else:
        raise ValueError(
            f"n_outliers as a float is a share in [0, 1), got {n_outliers}. "
            "Pass an int for a count."
        )
    if m >= total:
        raise ValueError(
            f"n_outliers={n_outliers} would drop every row: their total weight is {total:g}."
        )
    return m


def effort(value: Any) -> float:
    """Beyond a million times the default, even a small fit would take hours."""
    return number("effort", value, 0.0, 1e6, strict=True)
