"""What users stored with any release opens, and predicts what it predicted then."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import fastclust
from released.record import ESTIMATORS, TABLES, VARIANTS, answers, as_sparse

RELEASES = {path.stem: zipfile.Path(path) for path in Path(__file__).parent.glob("*.zip")}
MODELS = {
    f"{release}-{folder.name}": folder
    for release, archive in sorted(RELEASES.items())
    for folder in archive.iterdir()
    if folder.is_dir()
}


def arrays(member):
    return dict(np.load(io.BytesIO(member.read_bytes())))


def opened(folder, form, tmp_path):
    if form == "pickle":
        return pickle.loads((folder / "model.pickle").read_bytes())
    (path := tmp_path / "model.npz").write_bytes((folder / "model.npz").read_bytes())
    return fastclust.load(path)


def test_every_estimator_of_the_first_release_is_pinned():
    assert {f"0.1.0-{name}" for name in ESTIMATORS} <= set(MODELS)


def test_every_kind_of_model_of_the_second_release_is_pinned():
    assert {f"0.2.0-{name}" for name in [*ESTIMATORS, *VARIANTS, *TABLES]} <= set(MODELS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("form", ["saved", "pickle"])
@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_predicts_as_it_did(name, form, tmp_path):
    folder = MODELS[name]
    model, expected = opened(folder, form, tmp_path), arrays(folder / "answers.npz")
    found = answers(name, model, arrays(folder.parent / "rows.npz")["rows"])
    for method, values in expected.items():
        np.testing.assert_allclose(found[method], values, rtol=1e-7, atol=1e-10, err_msg=method)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["saved", "pickle"])
@pytest.mark.parametrize("name", [name for name in MODELS if "table" not in name])
def test_a_stored_estimator_can_be_shown_saved_and_fitted_again(name, form, tmp_path, three_groups):
    model = opened(MODELS[name], form, tmp_path)
    assert type(model).__name__ in repr(model)
    fastclust.save(model, tmp_path / "again.npz")
    assert fastclust.load(tmp_path / "again.npz").get_params() == model.get_params()
    refit = getattr(model, "partial_fit", model.fit)
    rows = three_groups[::3]  # few enough for the stored limits on sizes
    X = as_sparse(rows) if name.endswith("sparse") else rows
    assert len(refit(X).predict(X)) == len(rows)
    assert "Detector" in name or len(model.labels_) == len(rows)
