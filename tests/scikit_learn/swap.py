"""A pytest plugin that runs scikit-learn's own tests on fastclust: ``make test-scikit-learn``.

It puts our classes and functions in place of scikit-learn's before its test modules import them.
``expected.toml`` lists the tests that fail, with the reason and the error. Any other failure or
error fails the run, and so does a listed test that passes.
"""

import builtins
import re
import tomllib
from pathlib import Path

import pytest
import sklearn.cluster
import sklearn.mixture

import fastclust

SWAPPED = {
    sklearn.cluster: [
        "BisectingKMeans", "KMeans", "MiniBatchKMeans", "SpectralClustering", "k_means",
        "kmeans_plusplus",
    ],
    sklearn.mixture: ["GaussianMixture"],
}  # fmt: skip
EXPECTED = tomllib.loads(Path(__file__).with_name("expected.toml").read_text("utf-8"))


def pytest_configure():
    for module, names in SWAPPED.items():
        for name in names:
            setattr(module, name, getattr(fastclust, name))


def pytest_report_header():
    return f"scikit-learn {sklearn.__version__}; the failures are listed for {EXPECTED['version']}"


def pytest_collection_modifyitems(items):
    for failure in EXPECTED["failure"]:
        name = failure["raises"]
        error = pytest.fail.Exception if name == "Failed" else getattr(builtins, name)
        mark = pytest.mark.xfail(reason=failure["reason"], raises=error, strict=True)
        pattern = re.compile(rf"({'|'.join(failure['tests'])})(\[.*)?")
        for item in items:
            if pattern.fullmatch(item.name):
                item.add_marker(mark)
