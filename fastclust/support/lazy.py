"""Names that a package loads on first use, so that the command can answer without slow imports."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any


def lazy_names(
    package: str, homes: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the package's ``__getattr__`` and ``__dir__``. ``homes`` gives each name's module."""
    loaded = vars(sys.modules[package])

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        loaded[name] = getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        return loaded[name]

    return load, lambda: sorted({*loaded, *homes})


def defer(name: str) -> None:
    """Make ``import name`` do nothing until one of the module's names is used.

    ``importlib.util.LazyLoader`` would not do, since the import statement itself sets it off.
    """
    stand_in = ModuleType(name)

    def load(attribute: str) -> Any:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    vars(stand_in).update(__getattr__=load, __file__=None)  # `inspect` asks every module for this
    sys.modules.setdefault(name, stand_in)


def hide(name: str) -> None:
    """Make ``import name`` fail, for the libraries that import a package only because it is there.

    None in ``sys.modules`` would not do, since some of them take that entry for the package.
    """

    def find_spec(wanted: str, *_: object) -> None:
        if wanted == name:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    sys.meta_path.insert(0, SimpleNamespace(find_spec=find_spec))
