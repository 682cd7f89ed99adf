"""Compiling ahead of the first fit."""

from numbers import Integral

from rich import progress

from fastclust.support.streams import progress_console
from fastclust_kernels.runtime.precompile import compile_all, missing


def precompile(
    *, all_levels: bool = False, n_jobs: int | None = None, verbose: bool = False
) -> int:
    """Compile and store every kernel that is not stored yet, so that no fit waits for one.

    An install has done this already. Call it after an upgrade of Numba, or in building an image.

    Parameters
    ----------
    all_levels : bool, default=False
        Compile for every instruction-set level of this family of processors, and not only for
        this machine's. An image then starts at once on other machines too.
    n_jobs : int, default=None
        The number of processes. ``None`` or -1 means one for each core, up to 16.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Returns
    -------
    n_compiled : int
        The number of kernels that had to be compiled.

    Raises
    ------
    OSError
        If no folder takes the kernels, or a compiling process fails.
    """
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and (n_jobs >= 1 or n_jobs == -1)):
        raise ValueError(f"n_jobs must be at least 1, or -1 or None for all cores, got {n_jobs!r}.")
    builds = missing(all_levels)
    with progress.Progress(
        progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn(),
        "compiling kernels", console=progress_console(), disable=not (verbose and builds),
    ) as bar:  # fmt: skip
        task = bar.add_task("", total=len(builds))
        compile_all(builds, None if n_jobs == -1 else n_jobs, lambda: bar.advance(task))
    return len(builds)
