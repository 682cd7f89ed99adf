"""Write what users of a release may have stored: ``python record.py 0.2.0.zip``.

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
from scipy import sparse

import fastclust
from fastclust.tables import fit_table

METHODS = ("predict", "score_samples", "transform", "predict_proba", "decision_function")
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
    "KMeans-cosine": {"metric": "cosine"},
    "KMeans-auto": {"n_outliers": "auto"},
    "MiniBatchKMeans-cosine": {"metric": "cosine"},
    "ConstrainedKMeans-sizes": {"size_min": 10, "size_max": 32, "n_clusters": 4},
    "BisectingKMeans-routed": {"n_clusters": 7, "refine": False},
    "BisectingKMeans-refined": {"n_clusters": 7, "refine": True},
    "GaussianMixture-tied": {"covariance_type": "tied"},
    "KMeans-sparse": {},
    "BisectingKMeans-sparse": {},
    "SpectralClustering-sparse": {},
}
NUMBERS, PLACES = ["age", "income"], ["lat", "lon"]
TABLES = {
    "table-kmeans": {"columns": NUMBERS},
    "table-gaussian": {"columns": NUMBERS, "method": "gaussian"},
    "table-spectral": {"columns": NUMBERS, "method": "spectral"},
    "table-categories": {"columns": [*NUMBERS, "region", "member", "offer", "spend"]},
    "table-dates": {"columns": [*NUMBERS, "joined"]},
    "table-vectors": {"columns": ["vector"]},
    "table-vectors-mixed": {"columns": ["vector", "income", "region"]},
    "table-degrees": {"columns": PLACES, "method": ("KMedoids", {"metric": "haversine"})},
    "table-degrees-plain": {"columns": PLACES},
    "table-cosine": {"columns": [*NUMBERS, "spend"], "method": ("KMeans", {"metric": "cosine"})},
    "table-sizes": {"columns": PLACES, "method": ("ConstrainedKMeans", {"size_max": 31})},
    "table-auto": {"columns": [*NUMBERS, "spend"], "n_outliers": "auto"},
}


def as_table(rows):
    """Rows as an analyst has them: named, in mixed units, with text and missing values."""
    frame = pd.DataFrame({"age": 40 + rows[:, 0], "income": 5e4 + 1e3 * rows[:, 1]})
    frame.loc[3::20, "age"] = np.nan
    x, y = rows.T
    region = np.where(x > 6, "east", np.where(y > 6, "north", "west")).astype(object)
    region[5::9], region[7::11] = None, "NA"
    return frame.assign(
        name=[f"customer {i}" for i in range(len(rows))],
        region=region,
        member=x + y > 7,
        offer=(np.arange(len(rows)) % 8 == 0).astype(int),
        spend=np.exp(np.clip(x, -9, 15) / 2 + np.sin(7 * y)),
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(20 * y), "D"),
        vector=[[a, b, a - b, 0.5] for a, b in rows.tolist()],
        lat=50 + x / 10,
        lon=(359.5 + y / 10) % 360 - 180,
    )


def as_sparse(rows):
    """Wide rows, in which each of the two values lights up the columns around its own."""
    places = np.clip(np.round(4 * rows), -100, 100).astype(int) + np.array([150, 450])
    wide = np.zeros((len(rows), 600))
    for offset in range(-12, 13):
        np.put_along_axis(wide, places + offset, 13.0 - abs(offset), axis=1)
    return sparse.csr_matrix(wide)


def answers(name, model, rows):
    if hasattr(model, "estimator"):
        result = model.predict(as_table(rows))
        return {name: getattr(result, name) for name in ("labels", "nearest", "distances")}
    rows = as_sparse(rows) if name.endswith("sparse") else rows
    return {name: getattr(model, name)(rows) for name in METHODS if hasattr(model, name)}


def _models(X):
    for name, changes in ({name: {} for name in ESTIMATORS} | VARIANTS).items():
        model = getattr(fastclust, name.partition("-")[0])(3, n_outliers=2, random_state=0)
        yield name, model.set_params(**changes).fit(as_sparse(X) if "sparse" in name else X)
    for name, metric in (("stream", "euclidean"), ("stream-cosine", "cosine")):
        stream = fastclust.MiniBatchKMeans(3, n_outliers=0.02, metric=metric, random_state=0)
        yield f"MiniBatchKMeans-{name}", stream.partial_fit(X).partial_fit(X[::-1])
    stream = fastclust.MiniBatchKMeans(3, n_outliers="auto", random_state=0)
    yield "MiniBatchKMeans-stream-auto", stream.partial_fit(X).partial_fit(X[::-1])
    detector = fastclust.ClusterOutlierDetector
    yield "Detector", detector(random_state=0).fit(X)
    yield "Detector-share", detector(contamination=0.05, random_state=0).fit(X)
    yield "Detector-unclustered", detector(random_state=0).fit(X[:30] * [1, 50])
    yield "Detector-sparse", detector(random_state=0).fit(as_sparse(X))
    for name, options in TABLES.items():
        options = {"n_outliers": 2} | options
        if isinstance(method := options.get("method"), tuple):
            options["method"] = getattr(fastclust, method[0])(**method[1])
        yield name, fit_table(as_table(X), 3, **options).model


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
            archive.writestr(f"{name}/answers.npz", _npz(**answers(name, model, rows)))
        for page in [Path("README.md"), *sorted(Path("docs").rglob("*.md"))]:
            if examples := re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8")):
                archive.writestr(f"{page.stem}.py", "\n".join(examples))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record(sys.argv[1])
