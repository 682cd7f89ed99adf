"""Draw report.png from a generated table: ``python docs/images/report.py``. It needs Chromium."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from fastclust.tables import fit_table

rng = np.random.default_rng(0)
kind = rng.choice(3, 5000, p=[0.55, 0.3, 0.15])


def mostly(*values: str) -> np.ndarray:
    return np.where(rng.random(5000) < 0.85, np.array(values)[kind], rng.choice(values, 5000))


frame = pd.DataFrame(
    {
        "age": rng.normal(np.array([29, 58, 43])[kind], 6).round(),
        "spend": rng.lognormal(np.array([3.6, 4.4, 6.2])[kind], 0.5).round(2),
        "orders": 1 + rng.poisson(np.array([2, 4, 15])[kind]),
        "days since order": rng.gamma(4, np.array([25, 50, 4])[kind]).round(),
        "plan": mostly("free", "standard", "premium"),
        "channel": mostly("app", "shop", "web"),
    }
)
frame.loc[:9, "spend"] *= rng.uniform(1e3, 1e5, 10).round()

with tempfile.TemporaryDirectory() as folder:
    frame.to_csv(table := Path(folder, "customers.csv"), index=False)
    fit_table(table, 3, n_outliers=10).write_report(page := Path(folder, "report.html"))
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic", "--hide-scrollbars"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder}/profile", "--window-size=1300,920"]
    picture = f"--screenshot={Path(__file__).with_suffix('.png')}"
    subprocess.run(["chromium", *flags, picture, page.as_uri()], check=True)
