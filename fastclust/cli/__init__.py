"""The ``fastclust`` command. Nothing heavy is imported until the arguments have been read."""

import atexit
import gc
import sys
from collections.abc import Sequence

from fastclust.support.extras import require
from fastclust.support.lazy import defer, hide


def _fail(message: str, status: int = 1) -> int:
    line = "".join(c if c.isprintable() else " " for c in message)
    print(f"fastclust: error: {line}", file=sys.stderr)
    return status


def _tune_process() -> None:
    """Spare a third of a short run. Only a process that is the command's own may be so treated."""
    # scikit-learn and Numba import these, for functions that no command calls.
    for module in ("asyncio", "scipy.stats", "yaml"):
        defer(module)
    hide("pandas")  # Arrow would load it to ask whether an array is a Series
    # glibc hands freed memory back to the system, to fetch it anew for a table's next block, until
    # it has seen a larger piece freed.
    bytes(31 << 20)
    # The garbage collector would search the libraries' objects again and again, and last at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Whatever goes wrong is one line."""
    if arguments is None:
        arguments = sys.argv[1:]
        _tune_process()
    try:
        typer = require("typer", "cli")
    except ImportError as error:
        return _fail(str(error))
    from fastclust.cli.commands import app

    try:
        status = app(list(arguments) or ["--help"], "fastclust", standalone_mode=False)
        return status if isinstance(status, int) else 0
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} (see --help)", 2)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        return _fail("Out of memory. A lower --sample needs less.")
    except (ValueError, TypeError, ImportError) as error:
        return _fail(str(error))
