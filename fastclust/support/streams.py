"""Writing to standard output and error, whose reader may leave before the work is done."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from rich.console import Console


@contextlib.contextmanager
def while_read(stream: IO[str]) -> Iterator[None]:
    """Stop writing when ``| head`` has seen enough, which is no reason to lose the model."""
    try:
        yield
        stream.flush()
    except OSError as error:
        # Windows calls writing to a closed pipe an invalid argument.
        if error.errno != errno.EPIPE and not (
            error.errno == errno.EINVAL and stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode)
        ):
            raise
        # Or Python would complain again when it flushes the pipe at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def tell(line: str) -> None:
    """Print on standard error, if there is one and it is still read."""
    if sys.stderr:
        with while_read(sys.stderr):
            print(line, file=sys.stderr)


class _WhileRead:
    """A stream whose every write is guarded by ``while_read``."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with while_read(self._stream):
            self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def progress_console() -> "Console":
    """Standard error, for bars. Left to itself, Rich would end the program at a closed pipe."""
    from rich.console import Console

    return Console(file=cast(IO[str], _WhileRead(Console(stderr=True).file)))
