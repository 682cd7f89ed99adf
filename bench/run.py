"""The benchmark harness: ``python -m bench.run --help``. docs/benchmarks.md has the method."""

import argparse
import importlib
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from llvmlite import binding

SECTIONS = {
    "lloyd": "speed",
    "gaussian": "speed",
    "seeding": "speed",
    "fit": "speed",
    "small": "speed",
    "tkmeans": "rivals",
    "breathing": "rivals",
    "trimming": "growth",
    "kmedian": "growth",
    "threads": "growth",
    "scaling": "growth",
    "kernels": "roofline",
    "memory": "footprint",
    "startup": "footprint",
    "ptas": "paper",
    "subsets": "paper",
    "file": "own_file",
}
"""Each is a function of that name, in that module of ``bench.sections``."""
_NEED_REAL_SETS = ("tkmeans", "breathing")


def _positive(kind: type) -> Callable[[str], float]:
    def positive(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise ValueError(text)
        return value

    return positive


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.run",
        description="Time fastclust beside its peers, and print each target beside its figure.",
        epilog=f"Sections: {', '.join(SECTIONS)}.",
    )
    add, count, amount = parser.add_argument, _positive(int), _positive(float)
    add("--full", action="store_true", help="add the other peers and the real sets")
    add("--only", nargs="+", choices=SECTIONS, metavar="NAME", help="run just these sections")
    add("--skip", nargs="+", choices=SECTIONS, metavar="NAME", default=[], help="leave these out")
    add("--file", type=Path, help="time your own .npy or CSV file, and nothing else")
    add("--clusters", type=count, default=8, help="for --file (default: 8)")
    add("--scale", type=amount, default=1.0, help="multiply the rows by this, for a trial run")
    add("--repeats", type=count, default=3, help="runs of each program (default: 3)")
    add("--patience", type=amount, default=2.0, help="seconds before repeats stop (default: 2)")
    add("--seeds", type=count, default=3, help="for programs that draw a start (default: 3)")
    add("--out", type=Path, default=Path(__file__).parent / "results", help="where to write")
    options = parser.parse_args(arguments)
    left_out = ("file", *(() if options.full else _NEED_REAL_SETS))
    usual = ["file"] if options.file else [name for name in SECTIONS if name not in left_out]
    options.only = [name for name in options.only or usual if name not in options.skip]
    if "file" in options.only and not (options.file and options.file.is_file()):
        parser.error(f"--file must name a .npy or CSV file, got {options.file}")
    return options


def _name_the_processor() -> None:
    """faiss bundles an old OpenBLAS, which runs its slowest code on processors it does not know."""
    features = binding.get_host_cpu_features()
    if features.get("avx512vl"):
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX")
    elif features.get("avx2"):
        os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")


def main(options: argparse.Namespace) -> int:
    """Return 1 if a section broke. A missed target is a result, and no error."""
    # Imported only now, since OpenBLAS reads its settings when NumPy loads it.
    from bench import machine, report

    machine.start_threads()
    print("The first fits compile the kernels, which is not timed.\n", flush=True)
    done, broken = [], []
    for name in options.only:
        print(f"## {name}\n", flush=True)
        start, parts = time.perf_counter(), []
        try:
            module = importlib.import_module(f"bench.sections.{SECTIONS[name]}")
            for part in getattr(module, name)(options):
                if isinstance(part, report.Target) and options.scale != 1:
                    part = part.doubted(f"at scale {options.scale:g}")
                parts.append(part)
                print(report.render(part), flush=True)
        except report.Unusable as error:
            sys.exit(str(error))
        except Exception:  # the other sections' minutes of work are still worth having
            traceback.print_exc()
            broken.append(name)
            parts.append("This section stopped with an error.")
        done.append(report.Section(name, time.perf_counter() - start, parts))
        report.save(done[-1], machine.describe(), options)
    print(report.save_summary(done, machine.describe(), options))
    print(f"Tables, JSON and plots are in {options.out}")
    if broken:
        print(f"These sections stopped with an error: {', '.join(broken)}", file=sys.stderr)
    return int(bool(broken))


if __name__ == "__main__":
    _name_the_processor()
    sys.exit(main(parse()))
