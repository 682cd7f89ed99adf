"""The benchmark harness: ``python -m bench.run --help``. See docs/running-benchmarks.md."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from llvmlite import binding

from bench.harness.blas import choose_best_code
from bench.sections import SECTIONS, Runs


def _positive(kind: type) -> Callable[[str], float]:
    def positive(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise ValueError(text)
        return value

    return positive


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.run",
        description="Measure fastclust beside its peers, and print each target beside its figure.",
        epilog=f"Sections: {', '.join(SECTIONS)}.",
    )
    add, count, amount = parser.add_argument, _positive(int), _positive(float)
    add("--full", action="store_true", help="add other peers, real sets and more sections")
    add("--only", nargs="+", choices=SECTIONS, metavar="NAME", help="run just these sections")
    add("--skip", nargs="+", choices=SECTIONS, metavar="NAME", default=[], help="leave these out")
    add("--file", type=Path, help="time your own .npy or CSV file, and nothing else")
    add("--clusters", type=count, default=8, help="for --file (default: 8)")
    add(
        "--gallery", type=Path, help="where the paper section draws its gallery (default: in --out)"
    )
    add(
        "--estimators",
        nargs="+",
        metavar="NAME",
        default=[],
        help="for stress; for breadth, any part of a case's name (default: all)",
    )
    add("--scale", type=amount, default=1.0, help="multiply the rows or cases, for a trial run")
    add("--repeats", type=count, default=3, help="runs of each program (default: 3)")
    add("--patience", type=amount, default=2.0, help="seconds before repeats stop (default: 2)")
    add("--seeds", type=count, default=3, help="for programs that draw a start (default: 3)")
    add("--out", type=Path, default=Path(__file__).parent / "results", help="where to write")
    options = parser.parse_args(arguments)
    wanted = (Runs.ALWAYS, Runs.IN_FULL) if options.full else (Runs.ALWAYS,)
    usual = ["file"] if options.file else [n for n in SECTIONS if SECTIONS[n].runs in wanted]
    options.only = [name for name in options.only or usual if name not in options.skip]
    if "file" in options.only and not (options.file and options.file.is_file()):
        parser.error(f"--file must name a .npy or CSV file, got {options.file}")
    return options


def main(options: argparse.Namespace) -> int:
    """Return 1 if a section broke. A missed target is a result, and no error."""
    # Imported only now, since OpenBLAS reads its settings when NumPy loads it.
    from bench.harness import machine, measure, report

    machine.start_threads()
    print("The first fits compile the kernels, which is not timed.\n", flush=True)
    done = []
    with machine.same_threads_for_all():
        for name in options.only:
            print(f"## {name}\n", flush=True)
            try:
                done.append(measure.section(name, SECTIONS[name].module, options))
            except report.Unusable as error:
                sys.exit(str(error))
            report.save(done[-1], machine.describe(), options)
        print(report.save_summary(done, machine.describe(), options))
    print(f"Tables, JSON and plots are in {options.out}")
    if broken := [section.name for section in done if section.stopped == measure.BROKEN]:
        print(f"These sections stopped with an error: {', '.join(broken)}", file=sys.stderr)
    return int(bool(broken))


if __name__ == "__main__":
    choose_best_code(os.environ, binding.get_host_cpu_features())
    sys.exit(main(parse()))
