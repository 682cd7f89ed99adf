"""What is assumed of the machine and of other libraries."""

import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import psutil
import pytest
import threadpoolctl

from fastclust import BisectingKMeans, GaussianMixture, KernelKMeans, KMeans, SpectralClustering
from fastclust.support import blas
from fastclust_kernels.runtime import threads

ROOT = "/sys/fs/cgroup"
LIMIT = str(2 * 10**8)


def assert_limited():
    """A copy of these rows would take 0.32 GB."""
    with pytest.raises(ValueError, match=r"can have 0\.2 GB in all"):
        KMeans(2).fit(np.broadcast_to(np.nan, (10**7, 4)))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": LIMIT}),
        ("0::/user.slice/app:b.scope", {"user.slice/app:b.scope/memory.max": LIMIT}),
        ("0::/job/step/task", {"job/step/task/memory.max": "max", "job/memory.max": LIMIT}),
        (
            "5:cpu:/other\n4:hugetlb,memory:/slurm/job/step\n0::/",
            {
                "memory/slurm/job/step/memory.limit_in_bytes": str(2**63 - 4096),
                "memory/slurm/job/memory.limit_in_bytes": LIMIT,
                "memory/other/memory.limit_in_bytes": "1",
            },
        ),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": LIMIT}),
    ],
    ids=["container", "systemd", "parent", "slurm-v1", "container-v1"],
)
def test_the_memory_limit_of_a_control_group(monkeypatch, membership, files):
    mock_control_groups(monkeypatch, membership, files)
    assert_limited()


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a.slice/b.scope", {"a.slice/b.scope/cpu.max": "100000 100000"}, 1),
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/step/cpu.max": "400000 100000", "job/cpu.max": "20000 100000"}, 1),
        ("0::/job", {"job/cpu.max": "max 100000", "other/cpu.max": "1000 100000"}, 8),
        (
            "3:cpu,cpuacct:/job/step\n2:memory:/other",
            {
                "cpu/job/step/cpu.cfs_quota_us": "-1",
                "cpu/job/step/cpu.cfs_period_us": "100000",
                "cpu/job/cpu.cfs_quota_us": "100000",
                "cpu/job/cpu.cfs_period_us": "50000",
            },
            2,
        ),
    ],
    ids=["systemd", "parent", "lowest", "none", "v1"],
)
def test_the_cpu_quota_of_a_control_group(monkeypatch, membership, files, cores):
    mock_control_groups(monkeypatch, membership, files)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads._surroundings.__wrapped__()[0] == cores


def mock_control_groups(monkeypatch, membership, files):
    def read_text(path, *args, **kwargs):
        name = path.as_posix()
        if name in texts:
            return texts[name] + "\n"
        if name.startswith(ROOT):
            raise FileNotFoundError(name)
        return real(path, *args, **kwargs)

    texts = {"/proc/self/cgroup": membership, **{f"{ROOT}/{k}": v for k, v in files.items()}}
    real = Path.read_text
    monkeypatch.setattr(Path, "read_text", read_text)


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=int(LIMIT)))


def test_the_memory_limit_on_windows(monkeypatch, small_machine):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setitem(sys.modules, "resource", None)
    assert_limited()


def test_a_map_beyond_the_memory_is_not_loaded(small_machine, tmp_path):
    rows = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(10**6, 64))
    with pytest.raises(ValueError, match=r"all rows at once.*0\.3 GB.*Fit a sample"):
        BisectingKMeans(2).fit(rows)


@pytest.mark.parametrize("estimator", [GaussianMixture, KernelKMeans, SpectralClustering])
def test_labels_need_no_limit_on_the_blas(monkeypatch, estimator):
    """threadpoolctl finds no library where NumPy uses Apple's Accelerate."""
    # A BLAS uses its threads only for products of some size.
    X = np.random.default_rng(0).normal(size=(1500, 64)) + 4 * (np.arange(1500) % 3)[:, None]
    expected = estimator(3, random_state=0).fit_predict(X)
    nothing = threadpoolctl.ThreadpoolController().select(user_api=[])
    monkeypatch.setattr(blas, "_libraries", lambda: nothing)
    with threadpoolctl.threadpool_limits(2, "blas"):
        np.testing.assert_array_equal(estimator(3, random_state=0).fit_predict(X), expected)


def test_the_oldest_threadpoolctl_allowed_finds_the_blas_of_numpy_2():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    [floor] = [line for line in project["dependencies"] if line.startswith("threadpoolctl>=")]
    assert tuple(map(int, floor.partition(">=")[2].split("."))) >= (3, 5)
