"""Move the baseline to the current commit: ``make perf-baseline``."""

import json
import sys

from bench.harness.machine import git
from bench.harness.report import markdown
from bench.perf.figures import BASELINE, FITS, baseline, measure
from bench.perf.timer import ENGINE


def main() -> None:
    commit = git("rev-parse", "HEAD")
    if not commit or git("status", "--porcelain", "--", *ENGINE):
        sys.exit(f"Commit {' and '.join(ENGINE)} first: the baseline must name what it measured.")
    before = baseline()["figures"] if BASELINE.exists() else {}
    figures, rows = {}, []
    for name in FITS:
        figures[name] = {kind: figure._asdict() for kind, figure in measure(name).items()}
        for kind, (value, _) in measure(name).items():
            old = before.get(name, {}).get(kind)
            change = f"{value / old['value'] - 1:+.2%}" if old else "new"
            rows.append([name, kind, float(value), change])
    text = json.dumps({"commit": commit, "figures": figures}, indent=1)
    BASELINE.write_text(text + "\n", encoding="utf-8")
    print(markdown(["fit", "figure", "value", "change"], rows))
    print(f"Pinned {commit[:10]}. Commit {BASELINE}, and say why the figures moved.")


if __name__ == "__main__":
    main()
