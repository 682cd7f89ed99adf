"""The harness's model of many cores, on counts and never on times."""

import json
import os
import subprocess
import sys

from bench.harness.machine import ROOT
from bench.harness.many_cores import dealt

_FITS = """
import json
import numpy as np
from bench.harness.many_cores import Model
model, costs = Model(), []
from fastclust import KMeans
X = np.random.default_rng(0).normal(size=(3000, 4))
fit = lambda: costs.append(KMeans(9, random_state=0).fit(X).inertia_)
paths = [model.path(fit, count) for count in (1, 5)]
print(json.dumps([costs, [path.launches for path in paths]]))
"""


def test_the_first_thread_to_be_free_takes_the_next_piece():
    assert sorted(dealt([5, 1, 1, 1, 4], 2)) == [5, 7]
    assert sorted(dealt([3], 3)) == [0, 0, 3]


def test_the_model_runs_the_real_fit_and_charges_launches_only_to_many_threads():
    settings = os.environ | {"NUMBA_NUM_THREADS": "5"}
    done = subprocess.run(
        [sys.executable, "-c", _FITS], cwd=ROOT, env=settings, capture_output=True, check=True
    )
    (one, many), (alone, shared) = json.loads(done.stdout)
    assert one == many and alone == 0 < shared
