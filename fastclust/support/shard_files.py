"""Finding the shards of a data set: the .npy or Parquet files that each hold some of its rows."""

import errno
import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from fastclust.support.atomic import PathLike

_PARQUET = (".parquet", ".pq")


def is_npy(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".npy"


def is_shard(path: PathLike) -> bool:
    return is_npy(path) or Path(path).suffix.lower() in _PARQUET


def names_many(source: PathLike) -> bool:
    """Whether ``source`` is a folder or a pattern. A file's own name is never a pattern."""
    return os.path.isdir(source) or (
        not os.path.lexists(source) and any(mark in os.fspath(source) for mark in "*?[")
    )


def _natural_order(path: Path) -> tuple[list[list[str | int]], Path]:
    """Compare runs of digits as numbers, so that part-2 comes before part-10."""
    runs = (enumerate(re.split("([0-9]+)", part)) for part in path.parts)
    return [[int(run) if at % 2 else run for at, run in part] for part in runs], path


def _raise(error: OSError) -> None:
    raise error


def _below(folder: Path) -> Iterable[Path]:
    """Spark and others begin the names of their drafts and bookkeeping with a dot or a _."""
    for parent, folders, files in os.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        yield from (Path(parent, name) for name in files if not name.startswith((".", "_")))


def _matching(source: PathLike) -> list[Path]:
    if not names_many(source):
        os.stat(source)
        if not is_shard(source):
            raise ValueError(f"{source} is not named as a .npy or Parquet file.")
        return [Path(source)]
    matches = [source] if os.path.isdir(source) else glob.glob(os.fspath(source), recursive=True)
    paths = [Path(match) for match in matches]
    files = {path for path in paths if is_shard(path) and not path.is_dir()}
    # A pattern that matches no such file may match folders of them, as year=202* does.
    files = files or {f for path in paths if path.is_dir() for f in _below(path) if is_shard(f)}
    if not files:
        raise FileNotFoundError(errno.ENOENT, "No .npy or Parquet files", os.fspath(source))
    if len(set(map(is_npy, files))) > 1:
        raise ValueError(
            f"{source} has both .npy and Parquet files. Choose one kind with a pattern, "
            "such as **/*.npy."
        )
    return sorted(files, key=_natural_order)


def find_shards(source: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files of a folder or a pattern, in natural order. A list keeps its own order."""
    if isinstance(source, str | os.PathLike):
        return _matching(source)
    entries = list(source) if isinstance(source, Iterable) else [source]
    if not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise TypeError("source must be a folder, a pattern, a file or a list of those.")
    if not entries:
        raise ValueError("source is an empty list: there are no files to read.")
    files = [file for entry in entries for file in _matching(entry)]
    return sorted(files, key=_natural_order) if isinstance(source, set | frozenset) else files


def short_names(files: list[Path]) -> list[str]:
    """Each file's path from the folder that they all lie below."""
    try:
        top = os.path.commonpath([file.parent for file in files])
    except ValueError:  # they are on different drives
        return list(map(str, files))
    return [file.relative_to(top).as_posix() for file in files]
