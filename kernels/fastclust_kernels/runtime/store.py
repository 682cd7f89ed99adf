"""Compiled kernels on disk: one file for each, named by everything that its code depends on.

Numba's own cache would not do. It reads only folders that it can write, trusts file times, which
installers change, and numbers its files without a lock.
"""

import contextlib
import hashlib
import os
import sys
import sysconfig
import time
import uuid
import zlib
from collections.abc import Sequence
from pathlib import Path

import llvmlite
import numba
import platformdirs

from fastclust_kernels.runtime.levels import RUNNABLE, TARGET

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "compiled"
"""The kernels that came with the install. Nothing is written or cleared here."""
_SUFFIX = ".kernel"
_UNUSED_SECONDS = 60 * 24 * 3600
_PYTHON = sys.implementation.cache_tag + (
    "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
)
_TOOLS = f"{numba.__version__} {llvmlite.__version__} {_PYTHON} {sys.platform}"
_READABLE = 40  # characters of a name to keep: Windows limits a whole path to 260


def folders() -> list[Path]:
    """Where kernels are kept besides ``SHIPPED``. A new one goes to the first that takes it."""
    found = [_PACKAGE / "__pycache__" / "compiled"]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        found.insert(0, Path(chosen, "fastclust"))
    # For a user without a home, platformdirs raises or leaves the "~", depending on its version.
    with contextlib.suppress(RuntimeError):
        if (own := platformdirs.user_cache_path("fastclust")).is_absolute():
            found.append(own)
    return found


def _clear_unused(folder: Path) -> None:
    """Delete the kernels, and the scratch files of killed writers, that have long gone unread."""
    with contextlib.suppress(OSError):  # the folder may be closed to this user
        for path in folder.glob(f"*{_SUFFIX}*"):
            with contextlib.suppress(OSError):  # another process may have cleared it
                if path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    path.unlink()


def announce(what: str) -> None:
    """Explain a wait in one line on standard error, if there is one to write to."""
    if sys.stderr:
        with contextlib.suppress(OSError, ValueError):  # a full or closed stream
            print(f"fastclust: compiling {what}", file=sys.stderr, flush=True)


class Entry:
    """The place of one compiled kernel. ``digest`` is the fingerprint of its source."""

    announced = False
    """Whether this process has said that it compiles."""

    def __init__(self, name: str, digest: str) -> None:
        self.name = name
        self._identity = f"{name} {digest} {_TOOLS}"

    def file_name(self, target: str = TARGET) -> str:
        key = hashlib.sha256(f"{self._identity} {target}".encode()).hexdigest()[:16]
        return f"{self.name[:_READABLE].rstrip('.')}.{key}{_SUFFIX}"

    def find(self, targets: Sequence[str] = RUNNABLE) -> tuple[Path, bytes] | None:
        """The first sound file for one of the targets, and its code. zlib checks for damage."""
        for folder in (SHIPPED, *folders()):
            for path in (folder / self.file_name(target) for target in targets):
                try:
                    code = zlib.decompress(path.read_bytes())
                except (OSError, zlib.error):
                    continue
                if folder != SHIPPED:
                    with contextlib.suppress(OSError):
                        os.utime(path)  # marks it as still in use
                return path, code
        return None

    def fetch(self) -> bytes | None:
        """Code that this processor can run, for a caller that will otherwise compile it."""
        if found := self.find():
            return found[1]
        if not Entry.announced:
            Entry.announced = True
            announce(
                f"kernels for Numba {numba.__version__} on this processor, as they are needed. "
                "`fastclust compile` or fastclust.precompile() stores all of them."
            )
        return None

    def write(self, code: bytes) -> None:
        """Store the code whole or not at all. If no folder takes it, it is compiled next time."""
        packed = zlib.compress(code, 9)
        for folder in folders():
            _clear_unused(folder)  # first, since the disk may be full
            scratch = folder / f"{uuid.uuid4().hex}{_SUFFIX}.part"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                scratch.write_bytes(packed)
                scratch.replace(folder / self.file_name())
            except OSError:
                with contextlib.suppress(OSError):
                    scratch.unlink()
            else:
                return
