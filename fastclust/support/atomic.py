"""Writing files so that a failure leaves the old ones whole, and no draft behind."""

import contextlib
import errno
import itertools
import os
import secrets
import shutil
import signal
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_MOST_LINKS = 40
_CLOSE_IT = ". If it is open in another program, such as Excel, close it there"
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
def _blaming(path: PathLike, advice: str = "") -> Iterator[None]:
    """Name the user's file in an error, and not its draft. A refusal also gets the advice."""
    try:
        yield
    except OSError as error:
        reason = (error.strerror or str(error)) + advice * isinstance(error, PermissionError)
        raise OSError(error.errno, reason, os.fspath(path)) from None


class _Draft:
    """A hidden file beside its target, until ``stack`` closes."""

    def __init__(self, path: PathLike, stack: contextlib.ExitStack) -> None:
        self._path, self._stack = path, stack
        self._target = Path(os.path.realpath(path))
        self._name = self._hidden()
        with _blaming(path):
            self.file = stack.enter_context(self._name.open("xb"))
        self.old_size = 0
        if self._target.exists():
            self._check_target()
            self.old_size = self._target.stat().st_size
            shutil.copymode(self._target, self._name)

    def _hidden(self) -> Path:
        name = self._target.with_name(f".{self._target.name[:40]}.{secrets.token_hex(6)}.part")
        self._stack.enter_context(_temporary(name))
        return name

    def _check_target(self) -> None:
        """Windows replaces no file that is read-only or open, and renames none that is open."""
        if os.name == "nt" and not os.access(self._target, os.W_OK):
            raise PermissionError(errno.EACCES, "The file is read-only", os.fspath(self._path))
        with _blaming(self._path, _CLOSE_IT):
            if os.name == "nt":
                self._target.open("r+b").close()
            os.rename(self._target, self._target)

    def finish(self) -> None:
        with _blaming(self._path), self.file:
            self.file.flush()
            os.fsync(self.file.fileno())

    def way_back(self) -> Callable[[], object]:
        """Return a function that puts the target back as it is now."""
        if not self._target.exists():
            return self._target.unlink
        with _blaming(self._path, _CLOSE_IT):
            (copy := self._hidden()).touch(0o600)  # private until it has the target's mode
            shutil.copy2(self._target, copy)
        return lambda: copy.replace(self._target)

    def put_in_place(self) -> None:
        with _blaming(self._path, _CLOSE_IT):
            os.replace(self._name, self._target)


def _put_all_in_place(drafts: list[_Draft]) -> None:
    """The last needs no copy to fall back on, so the largest goes last."""
    drafts = sorted(drafts, key=lambda draft: draft.old_size)
    ways_back = [draft.way_back() for draft in drafts[:-1]]
    with contextlib.ExitStack() as undo:
        for draft, way_back in itertools.zip_longest(drafts, ways_back):
            draft.put_in_place()
            if way_back:
                undo.callback(way_back)
        undo.pop_all()


@contextlib.contextmanager
def replacing_all(paths: Iterable[PathLike]) -> Iterator[list[BinaryIO]]:
    """Open new files that all take the places of ``paths``, or after any error none."""
    files: list[BinaryIO] = []
    drafts = []
    with contextlib.ExitStack() as stack:
        for path in paths:
            descriptor = _descriptor(path)
            if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
                # A device or a pipe must not be renamed over, and the shell's >> must still append.
                name = path if descriptor is None else os.dup(descriptor)
                files.append(stack.enter_context(open(name, "wb")))
            else:
                drafts.append(_Draft(path, stack))
                files.append(drafts[-1].file)
        yield files
        for file in files:
            file.flush()  # a full disk must show before the first file is replaced
        for draft in drafts:
            draft.finish()
        _put_all_in_place(drafts)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of ``path`` if the block ends without an error."""
    with replacing_all([path]) as (file,):
        yield file
