"""Writing files so that a failure leaves the old ones whole, and no draft behind."""

import contextlib
import os
import secrets
import shutil
import signal
import stat
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_MOST_LINKS = 40
_drafts: set[Path] = set()


def same_file(first: PathLike | int, second: PathLike | int) -> bool:
    """Tell whether two paths, which need not exist, or descriptors lead to one ordinary file."""
    try:
        one, other = os.stat(first), os.stat(second)
    except OSError:
        if isinstance(first, int) or isinstance(second, int):
            return False
        return os.path.realpath(first) == os.path.realpath(second)
    return os.path.samestat(one, other) and stat.S_ISREG(one.st_mode)


def _descriptor(path: PathLike) -> int | None:
    """Return the open descriptor that a name such as /dev/stdout stands for, if it does."""
    link = Path(path).absolute()
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and link.parent.resolve() == Path("/dev/fd").resolve():
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def _remove_drafts_and_end(number: int, _: object) -> None:
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextlib.contextmanager
def _temporary(draft: Path) -> Iterator[None]:
    """Remove ``draft`` when the block ends, and on the signals that run no ``finally``."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # only it may set handlers
            for number in _ENDINGS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, _remove_drafts_and_end)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        _drafts.add(draft)
        stack.callback(_drafts.discard, draft)
        stack.callback(draft.unlink, missing_ok=True)
        yield


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of ``path`` if the block ends without an error."""
    descriptor = _descriptor(path)
    if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
        # A device or a pipe must not be renamed over, and the shell's >> must go on appending.
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")
    with _temporary(draft):
        try:
            file = draft.open("xb")
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
