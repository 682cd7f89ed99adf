"""Keeping what is prepared from a public array for as long as that array stays the same.

Users may write into ``cluster_centers_``, and NumPy tells nobody. Hashing the array at every call
would notice, but takes as long as predicting a row. Yet to write into an array one must hold it.
So it is hashed only if it was fetched since the last check, or if someone else still holds it.

What is prepared is kept here, and not in the model. So a model's copies and pickles carry nothing
stale, and predicting does not change its attributes.
"""

import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastclust.metrics.prepared.fingerprint import fingerprint_of

T = TypeVar("T")


class _Watch:
    def __init__(self) -> None:
        self.loan = object()
        """A new object each time that the array is fetched."""
        self.known: tuple[object, Any, dict[Any, Any]] = None, None, {}
        """The loan after which nobody held the array, its fingerprint, and what was made of it.
        It is replaced as a whole, so that threads need no lock."""


_WATCHES: dict[int, _Watch] = {}
"""By the ``id`` of the array, since shallow copies of a model share one."""


def _references(state: dict[str, Any], name: str) -> int:
    return sys.getrefcount(state[name])


_HELD_BY_ONE = _references({"array": np.empty(0)}, "array")


class Watched:
    """A fitted array that is stored as usual, in the model's ``__dict__``."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        try:
            array = vars(model)[self.name]
        except (KeyError, TypeError):  # not fitted, or asked of the class
            kind = (owner or type(model)).__name__
            raise AttributeError(f"{kind!r} object has no attribute {self.name!r}") from None
        if watch := _WATCHES.get(id(array)):
            watch.loan = object()
        return array

    def __set__(self, model: Any, array: Any) -> None:
        if watch := _WATCHES.get(id(array)):
            watch.loan = object()
        vars(model)[self.name] = array

    def __delete__(self, model: Any) -> None:
        self.__get__(model)
        del vars(model)[self.name]


def prepared_from(state: dict[str, Any], name: str, prepare: Callable[[Any], T]) -> T:
    """Return ``prepare(state[name])``, from an earlier call if the array is still the same.

    ``state`` is the ``__dict__`` of a model with a ``Watched`` attribute of this name. The result
    must share no memory with the array.
    """
    watch, alone = _WATCHES.get(id(state[name])), _references(state, name) == _HELD_BY_ONE
    if watch and alone:
        checked, _, made = watch.known
        if checked is watch.loan and prepare in made:
            result: T = made[prepare]
            return result
    return _checked(state, name, prepare)


def _checked(state: dict[str, Any], name: str, prepare: Callable[[Any], T]) -> T:
    array = state[name]
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        return prepare(array)
    if not (watch := _WATCHES.get(id(array))):
        watch = _WATCHES[id(array)] = _Watch()
        weakref.finalize(array, _WATCHES.pop, id(array), None)
    # In this order, another thread that fetches the array is either counted or renews the loan.
    loan = watch.loan
    alone = _references(state, name) == _HELD_BY_ONE + 1 and array.flags.owndata
    fingerprint, (_, before, made) = fingerprint_of(array), watch.known
    if fingerprint != before or prepare not in made:
        # A copy is hashed and prepared, so that both see the same values while others write.
        copy = array.copy()
        fingerprint = fingerprint_of(copy)
        made = (made if fingerprint == before else {}) | {prepare: prepare(copy)}
    watch.known = loan if alone else None, fingerprint, made
    result: T = made[prepare]
    return result
