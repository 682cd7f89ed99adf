"""Write what users of a release may have stored: ``python record.py 0.1.0.zip``.

Run it once, from the root of that release's checkout. The archive holds a pickle and a saved file
of each model, the rows that they were asked about, their answers, and the manual's examples.
"""

import io
import pickle
import re
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import fastclust
from fastclust.tables import fit_table

METHODS = ("predict", "score_samples", "transform", "predict_proba")
ESTIMATORS = [
    "AnnealedKMeans", "BisectingKMeans", "ConstrainedKMeans", "FuzzyCMeans", "GaussianMixture",
    "GeneticKMeans", "KMeans", "KMedian", "KMedianPTAS", "KMedoids", "KernelKMeans",
    "MiniBatchKMeans", "SpectralClustering", "SubsetKMeans",
]  # fmt: skip
VARIANTS = {
    "KMeans-untrimmed": {"n_outliers": 0},
    "KMedoids-cosine": {"metric": "cosine"},
    "GaussianMixture-diag": {"covariance_type": "diag"},
    "KernelKMeans-poly": {"kernel": "poly"},
}


def as_table(rows):
    """Rows as an analyst has them: named, in mixed units, with text and missing values."""
    frame = pd.DataFrame({"age": 40 + rows[:, 0], "income": 5e4 + 1e3 * rows[:, 1]})
    frame.loc[3::20, "age"] = np.nan
    return frame.assign(name=[f"customer {i}" for i in range(len(rows))])


def answers(model, rows):
    if hasattr(model, "estimator"):
        result = model.predict(as_table(rows))
        return {name: getattr(result, name) for name in ("labels", "nearest", "distances")}
    return {name: getattr(model, name)(rows) for name in METHODS if hasattr(model, name)}


def _models(X):
    for name, changes in ({name: {} for name in ESTIMATORS} | VARIANTS).items():
        kind = getattr(fastclust, name.partition("-")[0])
        yield name, kind(3, **{"n_outliers": 2, "random_state": 0} | changes).fit(X)
    stream = fastclust.MiniBatchKMeans(3, n_outliers=0.02, random_state=0)
    yield "MiniBatchKMeans-stream", stream.partial_fit(X).partial_fit(X[::-1])
    for method in ("kmeans", "gaussian", "spectral"):
        yield f"table-{method}", fit_table(as_table(X), 3, n_outliers=2, method=method).model


def _npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def record(path):
    rng = np.random.default_rng(0)
    groups = rng.normal(size=(90, 2)) + 10 * np.eye(3, 2).repeat(30, axis=0)
    X, rows = np.vstack([groups + 1, [[99, -99], [-70, 40]]]), rng.normal(4, 5, (60, 2))
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows.npz", _npz(rows=rows))
        for name, model in _models(X):
            with tempfile.TemporaryDirectory() as folder:
                fastclust.save(model, saved := Path(folder, "model.npz"))
                archive.write(saved, f"{name}/model.npz")
            archive.writestr(f"{name}/model.pickle", pickle.dumps(model))
            archive.writestr(f"{name}/answers.npz", _npz(**answers(model, rows)))
        for page in [Path("README.md"), *sorted(Path("docs").rglob("*.md"))]:
            if examples := re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8")):
                archive.writestr(f"{page.stem}.py", "\n".join(examples))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record(sys.argv[1])
