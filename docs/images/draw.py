"""Redraw the examples' pictures and report.png: ``python docs/images/draw.py``. Needs Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

IMAGES = Path(__file__).resolve().parent

with tempfile.TemporaryDirectory() as folder:
    for script in sorted(IMAGES.parents[1].glob("examples/*.py")):
        subprocess.run([sys.executable, script], cwd=folder, check=True)
        shutil.copy(Path(folder, f"{script.stem}.png"), IMAGES)
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic", "--hide-scrollbars"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder}/profile", "--window-size=1300,920"]
    picture, page = f"--screenshot={IMAGES / 'report.png'}", Path(folder, "report.html")
    subprocess.run(["chromium", *flags, picture, page.as_uri()], check=True)
