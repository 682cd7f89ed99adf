"""The complete list of a kernel's signatures, read from its annotations.

A kernel is never compiled for anything else, so a store that was filled from this list cannot
fall behind. Arguments of another type are converted, as from writable to read-only, or refused.
"""

import inspect
import itertools
import operator
import typing
from collections.abc import Callable
from typing import Annotated, Any

import numba
import numpy as np
from numba import types

from fastclust_kernels.arrays import Floats, Indices, frozen

Variant = tuple[str, ...]
"""One of a kernel's signatures, named by its choices, as in ``("float32", "none")``."""

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_OPEN_TYPES = {Floats: ("float64", "float32"), Indices: ("int32", "int64")}
_NAMES = {np.dtype(name): name for names in _OPEN_TYPES.values() for name in names}


def _is_optional(annotation: Any) -> bool:
    return typing.get_origin(annotation) is typing.Union


def _is_record(annotation: Any) -> bool:
    return hasattr(annotation, "_fields")


def _element_of(kind: Any) -> Any:
    """The ``T`` of ``NDArray[T]``, which NumPy before 2.5 expands to ``ndarray[..., dtype[T]]``."""
    last = typing.get_args(kind)[-1]
    return typing.get_args(last)[0] if typing.get_origin(last) is np.dtype else last


def _numba_type(annotation: Any, chosen: dict[Any, str]) -> Any:
    arguments = typing.get_args(annotation)
    if _is_optional(annotation):
        return _numba_type(arguments[0], chosen)
    if typing.get_origin(annotation) is Annotated:
        kind, usage = arguments
        dtype = chosen.get(kind) or _element_of(kind)
        element = numba.from_dtype(np.dtype(dtype))
        return types.Array(element, usage.dimensions, "C", readonly=not usage.written)
    if _is_record(annotation):
        fields = [_numba_type(field, chosen) for field in annotation.__annotations__.values()]
        return types.BaseTuple.from_types(fields, annotation)
    if typing.get_origin(annotation) is tuple:
        return types.BaseTuple.from_types([_numba_type(item, chosen) for item in arguments])
    return _SCALARS[annotation]


def _converter(annotation: Any) -> Callable[[Any], Any]:
    """Give a named tuple's fields their declared types, since Numba converts only plain tuples."""
    if _is_record(annotation):
        fields = [_converter(field) for field in annotation.__annotations__.values()]
        return lambda value: annotation(*map(operator.call, fields, value))
    if annotation in _SCALARS:
        return typing.cast(Callable[[Any], Any], annotation)
    return np.asarray if typing.get_args(annotation)[1].written else frozen


class Signatures:
    """The variants of one kernel: each open type in turn, with and without each optional array."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._annotations = [p.annotation for p in inspect.signature(function).parameters.values()]
        kinds = [next(iter(typing.get_args(annotation)), None) for annotation in self._annotations]
        self._open = {kind: kinds.index(kind) for kind in _OPEN_TYPES if kind in kinds}
        self._optional = [at for at, a in enumerate(self._annotations) if _is_optional(a)]
        self._records = {
            at: _converter(a) for at, a in enumerate(self._annotations) if _is_record(a)
        }

    def variants(self) -> list[Variant]:
        choices = [_OPEN_TYPES[kind] for kind in self._open]
        return list(itertools.product(*choices, *[("none", "given")] * len(self._optional)))

    def variant_of(self, args: tuple[Any, ...]) -> Variant:
        variant: Variant = ()  # loops, since this runs at every call and comprehensions are slower
        for at in self._open.values():
            variant += (_NAMES[args[at].dtype],)
        for at in self._optional:
            variant += ("none" if args[at] is None else "given",)
        return variant

    def argument_types(self, variant: Variant) -> tuple[Any, ...]:
        chosen = dict(zip(self._open, variant, strict=False))
        result = [_numba_type(annotation, chosen) for annotation in self._annotations]
        for at, choice in zip(self._optional, variant[len(chosen) :], strict=True):
            result[at] = types.none if choice == "none" else result[at]
        return tuple(result)

    def conformed(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        for at, convert in self._records.items():
            args = (*args[:at], convert(args[at]), *args[at + 1 :])
        return args
