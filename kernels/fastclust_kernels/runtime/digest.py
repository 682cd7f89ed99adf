"""A fingerprint of all the source that a kernel is compiled from.

Numba watches only the file of the kernel itself, so a changed callee in another file would leave
stale machine code running. It also leaves compiler settings out of its key.
"""

import functools
import hashlib
import os
import re
from pathlib import Path

import fastclust_kernels

_ROOT = Path(fastclust_kernels.__file__).parent
_NUMBA_SETTINGS = (
    "NUMBA_BOUNDSCHECK", "NUMBA_DEBUGINFO", "NUMBA_LOOP_VECTORIZE", "NUMBA_OPT",
    "NUMBA_SLP_VECTORIZE",
)  # fmt: skip
_NO_MACHINE_CODE = {
    "digest.py",
    "load.py",
    "numba_internals.py",
    "store.py",
    "threads.py",
}  # of runtime/
# Parsing all files with `ast` would add a tenth of a second to each start. Relative imports,
# which this misses, are banned by the linter.
_IMPORT = re.compile(
    r"^\s*(?:from|import) fastclust_kernels([\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE
)


@functools.cache
def _text(source: Path) -> str:
    return source.read_text("utf-8")


@functools.cache
def _imported(source: Path) -> set[Path]:
    """The kernel modules that a file imports, as a whole or for some of their names."""
    candidates = []
    for module, names in _IMPORT.findall(_text(source)):
        path = _ROOT.joinpath(*module.split("."))
        candidates += [path.with_suffix(".py"), path / "__init__.py"]
        if path.is_dir():
            candidates += [path / f"{name}.py" for name in re.findall(r"\w+", names)]
    return {path for path in candidates if path.is_file()}


def sources(source: Path) -> set[Path]:
    """A file and every kernel module that it imports, directly or not."""
    found, waiting = {source}, [source]
    while waiting:
        new = _imported(waiting.pop()) - found
        found |= new
        waiting += new
    return found


@functools.cache
def digest(source: Path) -> str:
    """Hash the text of ``sources(source)``, and the settings that change the machine code."""
    files = sources(source) - {_ROOT / "runtime" / name for name in _NO_MACHINE_CODE}
    settings = [f"{name}={os.environ[name]}" for name in _NUMBA_SETTINGS if name in os.environ]
    parts = [*sorted(map(_text, files)), os.environ.get("FASTCLUST_LANES", ""), " ".join(settings)]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
