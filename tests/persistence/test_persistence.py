import io
import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import fastclust
from fastclust.estimators.catalog import estimator_names
from fastclust.persistence.archive import ModelFileError

VERSION_1 = Path(__file__).with_name("fixtures") / "model-v1.npz"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(source, target, changes):
    with zipfile.ZipFile(target, "w") as archive:
        for name, data in (members(source) | changes).items():
            archive.writestr(name, data)
    return target


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.fixture(scope="module", params=estimator_names())
def saved(request, tmp_path_factory):
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(90, 2)) + 10 * np.eye(3, 2).repeat(30, axis=0), [[99, 99]]]
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = getattr(fastclust, request.param)(3, n_outliers=2, random_state=0).fit(frame)
    fastclust.save(model, path := tmp_path_factory.mktemp("models") / "model.npz")
    return model, path


def test_a_loaded_model_predicts_identically(saved):
    model, path = saved
    loaded = fastclust.load(path)
    new = pd.DataFrame(np.random.default_rng(1).normal(3, 5, (300, 2)), columns=["a", "b"])
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert set(model.predict(new)) == {-1, 0, 1, 2}
    for method in ("predict", "score_samples", "score", "transform", "predict_proba"):
        if hasattr(model, method):
            assert np.array_equal(getattr(loaded, method)(new), getattr(model, method)(new))
    assert not hasattr(loaded, "labels_")
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(new[["b", "a"]])


def test_saving_again_gives_the_same_bytes(saved, tmp_path):
    fastclust.save(fastclust.load(saved[1]), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved[1].read_bytes()


def test_arrays_that_do_not_fit_together_are_refused(saved, tmp_path):
    (model, path), refused = saved, 0
    new = pd.DataFrame(10 * np.eye(3, 2), columns=["a", "b"])
    arrays = {name: data for name, data in members(path).items() if name.endswith(".npy")}
    for name, data in arrays.items():
        array = np.load(io.BytesIO(data))
        for wrong in (array[..., :-1], array[None], np.full(array.shape, np.nan)):
            try:
                loaded = fastclust.load(rewritten(path, tmp_path / "m.npz", {name: npy(wrong)}))
            except ModelFileError:
                refused += 1
            else:  # only further fitting reads this one
                assert np.array_equal(loaded.score_samples(new), model.score_samples(new))
    assert refused >= 3


def test_a_version_1_file_still_predicts():
    model = fastclust.load(VERSION_1)
    new = pd.DataFrame({"income": [20_500, 81_000, 80_000, 9e8], "age": [31, 59, None, 40]})
    assert model.predict(new).labels.tolist() == [0, 1, 1, -1]
    np.testing.assert_allclose(model.centers, [[30, 20_000], [60, 80_000]])
    with np.load(VERSION_1, allow_pickle=False) as content:
        assert json.loads(content["model.json"])["version"] == 1


def test_foreign_and_newer_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", a=np.ones(3))
    (tmp_path / "pickle").write_bytes(pickle.dumps(fastclust.KMeans()))
    (tmp_path / "empty").touch()
    for name in ("arrays.npz", "pickle", "empty"):
        with pytest.raises(ModelFileError, match="is not a fastclust model"):
            fastclust.load(tmp_path / name)
    manifest = members(VERSION_1)["model.json"]
    for changes, message in [
        ({"model.json": manifest.replace(b'"version": 1', b'"version": 4')}, "version 4.*Upgrade"),
        ({"model.json": manifest.replace(b'"KMeans"', b'"save"')}, "'save', which"),
        ({"0.npy": npy(np.array([print], object))}, "type object"),
        ({"0.npy": npy(np.ones(2)).replace(b"(2,), }" + b" " * 12, b"(%d,), }" % 10**12)}, "shape"),
    ]:
        with pytest.raises(ModelFileError, match=message):
            fastclust.load(rewritten(VERSION_1, tmp_path / "m.npz", changes))


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_DEFLATED])
def test_a_compressed_member_is_never_unpacked(tmp_path, method):
    with zipfile.ZipFile(path := tmp_path / "m.npz", "w", method) as archive:
        archive.writestr("model.json", b" " * 10**7)
    tracemalloc.start()
    with pytest.raises(ValueError, match="is compressed"):
        fastclust.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_damage_is_refused_or_harmless(tmp_path):
    whole, rng, path = VERSION_1.read_bytes(), np.random.default_rng(0), tmp_path / "m.npz"
    refused = 0
    for attempt in range(200):
        damaged = bytearray(whole[: rng.integers(1, len(whole))] if attempt % 5 == 0 else whole)
        damaged[rng.integers(len(damaged))] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            fastclust.save(fastclust.load(path), path)
        except ModelFileError:
            refused += 1
        else:
            assert np.array_equal(fastclust.load(path).centers, fastclust.load(VERSION_1).centers)
    assert refused > 150


def test_what_only_steers_the_fit_is_left_out(three_groups, tmp_path):
    rng = np.random.default_rng(0)
    model = fastclust.KMeans(3, init=lambda X, k, random_state: X[::100], random_state=rng)
    fastclust.save(model.fit(three_groups), tmp_path / "m.npz")
    assert np.array_equal(fastclust.load(tmp_path / "m.npz").predict(three_groups), model.labels_)


def test_a_refused_save_keeps_the_old_file(tmp_path, three_groups):
    (path := tmp_path / "m.npz").write_text("old")
    with pytest.raises(NotFittedError):
        fastclust.save(fastclust.KMeans(), path)
    with pytest.raises(TypeError, match="not dict"):
        fastclust.save({}, path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    path.chmod(0o600)
    mode = path.stat().st_mode  # Windows keeps only whether the file can be written
    fastclust.save(fastclust.KMeans(3).fit(three_groups), path)
    assert path.stat().st_mode == mode
