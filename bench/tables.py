"""Real-table figures: recovery on dirty tables, and the command's memory on a large CSV.

python -m bench.tables                  recovery, and a CSV of 0.2 GB
python -m bench.tables --gigabytes 2    the same with a CSV of 2 GB (6 GB of temporary files)
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from bench.datasets import SHARED
from bench.datasets.dirty import KINDS, dirty_table
from bench.harness.report import markdown
from fastclust.tables import fit_table

JUNK_SHARES = (0.0, 0.01, 0.05)


def _index(truth, labels):
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


def recovery(seeds):
    rows = []
    for kind in KINDS:
        runs = []
        for seed in range(seeds):
            frame, truth = dirty_table(seed, kind=kind)
            result = fit_table(frame, 5, n_outliers=0.01)
            robust = fit_table(frame, 5, n_outliers=0.01, scale="robust")
            later = (dirty_table(seed, junk=j, kind=kind, month=1).frame for j in JUNK_SHARES)
            runs.append(
                [
                    _index(truth, result.labels),
                    _index(truth, robust.labels),
                    np.mean(result.labels[truth < 0] < 0),
                    *(np.mean(result.model.predict(new).labels < 0) for new in later),
                ]
            )
        index, robust, caught, *flagged = np.array(runs).T
        cells = [f"{value:.3f}" for value in (index.mean(), index.min(), robust.mean())]
        rows.append([kind, *cells, f"{caught.min():.1%}", *(f"{f.mean():.2%}" for f in flagged)])
    header = ["table", "mean index", "least index", "with --scale robust", "least junk flagged"]
    return markdown([*header, *(f"predict, {j:.0%} junk" for j in JUNK_SHARES)], rows)


def penguins():
    path = SHARED / "tables" / "penguins_raw.csv"
    if not path.exists():
        return "Penguins: skipped, as the public sets are not in ../shared/data.\n"
    frame = pd.read_csv(path)
    labels = fit_table(path, 3, columns=list(frame.columns[9:13])).labels
    index = adjusted_rand_score(frame["Species"], labels)
    return f"Penguins' four body measurements, k=3: index {index:.3f}.\n"


def _private_bytes(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(1024 * int(n.split()[1]) for n in lines if n.startswith(("RssAnon", "RssShmem")))


def large_file(gigabytes):
    if sys.platform != "linux":
        return "Large CSV: skipped, as private memory is read from Linux's /proc.\n"
    with tempfile.TemporaryDirectory() as name:
        folder, (frame, truth) = Path(name), dirty_table(0, 200_000)
        header, body = frame.to_csv(index=False).encode().split(b"\n", 1)
        copies = int(np.ceil(gigabytes * 1e9 / len(body)))
        with (folder / "in.csv").open("wb") as file:
            file.writelines([header + b"\n", *[body] * copies])
        command = "fit in.csv -k 5 --outliers 1% -o out.csv --model m.npz --report r.html"
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(
            [sys.executable, "-m", "fastclust", *command.split()], cwd=name
        ) as run:
            while run.poll() is None:
                peak = max(peak, _private_bytes(run.pid))
                time.sleep(0.02)
        if run.returncode:
            raise SystemExit(run.returncode)
        seconds = time.perf_counter() - start
        labels = pd.read_csv(folder / "out.csv", nrows=len(truth))["cluster"].to_numpy()
    size, n = copies * len(body) / 1e9, f"{copies * len(truth):,}"
    return markdown(
        ["CSV, GB", "rows", "peak private memory, GB", "seconds", "index"],
        [[size, n, peak / 1e9, seconds, _index(truth, labels)]],
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=10, help="tables of each kind; 0 skips them")
    parser.add_argument("--gigabytes", type=float, default=0.2, help="0 skips the large file")
    arguments = parser.parse_args()
    if arguments.seeds:
        print(recovery(arguments.seeds), penguins(), sep="\n", flush=True)
    if arguments.gigabytes:
        print(large_file(arguments.gigabytes))


if __name__ == "__main__":
    main()
