"""Vectors and numbers as other libraries hold them."""

import subprocess
import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastclust
from fastclust import KMeans, KMedian
from fastclust.data import as_data

N, D = 90, 4
X = np.random.default_rng(0).integers(8, size=(N, D)) + 32 * (np.arange(N) % 3)[:, None]
X = X.astype(np.float32)  # whole numbers that bfloat16 holds too
BACKWARDS = np.arange(N)[::-1]
FIXED = pa.FixedSizeListArray.from_arrays(X.ravel(), D)
LISTS = FIXED.cast(pa.list_(pa.float32()))


def tensor(rows=X):
    return pytest.importorskip("torch").from_numpy(rows)


def dataset():
    return pytest.importorskip("datasets").Dataset(pa.table({"v": LISTS, "id": np.arange(N)}))


class OnlyArray:
    def __array__(self, dtype=None, copy=None):
        return np.asarray(X, dtype)


IN_PLACE = {
    "arrow fixed": lambda: FIXED,
    "arrow list": lambda: LISTS,
    "arrow large list": lambda: LISTS.cast(pa.large_list(pa.float32())),
    "arrow tensor": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    "arrow table": lambda: pa.table({"v": LISTS}),
    "pandas arrow": lambda: pd.Series(pd.arrays.ArrowExtensionArray(LISTS)),
    "polars array": lambda: pl.Series(FIXED),
    "polars list": lambda: pl.Series(LISTS),
    "polars frame": lambda: pl.DataFrame({"v": FIXED}),
    "torch": tensor,
    "torch with gradients": lambda: tensor().requires_grad_(),
    "dataset": lambda: dataset()["v"],
    "array protocol": OnlyArray,
}
COPIED = {
    "arrow chunks": lambda: pa.chunked_array([LISTS[:7], LISTS[:0], LISTS[7:]]),
    "arrow halves": lambda: pa.FixedSizeListArray.from_arrays(X.astype("f2").ravel(), D),
    "arrow columns": lambda: pa.table(dict(zip("abcd", X.T, strict=True))),
    "polars columns": lambda: pl.DataFrame(X),
    "polars bytes": lambda: pl.Series(X.astype("u1")),
    "pandas objects": lambda: pd.Series(list(X), index=BACKWARDS),
    "pandas frame": lambda: pd.DataFrame({"v": list(X)}),
    "object array": lambda: pd.Series(list(X)).to_numpy(),
    "list of arrays": lambda: list(X),
    "list of tensors": lambda: list(tensor().requires_grad_() * 1),
    "torch half": lambda: tensor().half(),
    "torch bfloat16": lambda: tensor().requires_grad_().bfloat16(),
    "torch transposed": lambda: tensor(X.T.copy()).T,
    "numpy bfloat16": lambda: X.astype(pytest.importorskip("ml_dtypes").bfloat16),
    "dataset in another order": lambda: dataset().select(BACKWARDS).select(BACKWARDS)["v"],
    "dataset of tensors": lambda: (tensor(), dataset().with_format("torch")["v"])[1],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", IN_PLACE | COPIED)
def test_float32_vectors_give_the_fit_of_their_array(form):
    rows = (IN_PLACE | COPIED)[form]()
    model, reference = (KMeans(3, n_outliers=2, random_state=0).fit(each) for each in (rows, X))
    assert model.cluster_centers_.dtype == np.float32 and model.n_features_in_ == D
    assert_array_equal(model.cluster_centers_, reference.cluster_centers_)
    assert_array_equal(model.predict(rows), reference.predict(X))


@pytest.mark.parametrize("form", IN_PLACE)
def test_contiguous_vectors_are_not_copied(form):
    assert np.shares_memory(as_data(IN_PLACE[form]()).whole().X, X)


@pytest.mark.parametrize("form", ["arrow list", "polars list", "torch with gradients"])
@pytest.mark.parametrize(
    "name",
    [
        "BisectingKMeans", "ClusterOutlierDetector", "ConstrainedKMeans", "FuzzyCMeans",
        "GaussianMixture", "KernelKMeans", "KMedoids", "MiniBatchKMeans", "SpectralClustering",
    ],
)  # fmt: skip
def test_every_kind_of_estimator_takes_them(name, form):
    model = getattr(fastclust, name)(random_state=0)
    found, expected = (model.fit(rows).predict(rows) for rows in (IN_PLACE[form](), X))
    assert_array_equal(found, expected)


def test_a_slice_of_a_column_gives_its_own_rows():
    for column in (FIXED, LISTS, pl.Series(FIXED), pl.Series(LISTS)):
        assert_array_equal(as_data(column[5:20]).whole().X, X[5:20])


def test_a_dataset_s_transform_is_applied():
    doubled = dataset().with_transform(lambda batch: {"v": 2 * np.array(batch["v"])})
    assert_array_equal(as_data(doubled["v"]).whole().X, 2 * X)


def test_centres_and_weights_may_be_tensors_too():
    start, weights = (tensor(rows).requires_grad_() for rows in (X[:3], X[:, 0] + 1))
    model = KMeans(3, init=start).fit(X, sample_weight=weights)
    assert model.inertia_ == KMeans(3, init=X[:3]).fit(X, sample_weight=X[:, 0] + 1).inertia_


@pytest.mark.parametrize("column", [pa.array, pl.Series, pd.Series])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1.0, 2.0], [3.0, 4.0], None], "no vector at row 2"),
        ([[1.0, 2.0], [3.0], [4.0, 5.0, 6.0]], "row 1 of X has 1 values, but that at row 0 has 2"),
        ([[1.0, 2.0], [3.0, None]], "NaN at row 1, column 1"),
        ([[[1.0], [2.0]]], "flat list of numbers"),
        ([1.0, 2.0], "reshape"),
    ],
)
def test_a_faulty_column_is_refused_with_its_row(column, cells, message):
    with pytest.raises(ValueError, match=message):
        KMeans(1).fit(column(cells))


def test_vectors_of_another_width_are_refused():
    with pytest.raises(ValueError, match=r"4 features.*expecting 2"):
        KMeans(1).fit(X[:, :2]).predict(LISTS)


class OnGpu:
    shape = X.shape

    def __dlpack_device__(self):
        return 2, 0


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    ("make", "way_out"),
    [
        (lambda: (row for row in X), "partial_fit"),
        (lambda: dataset().to_iterable_dataset()["v"], "partial_fit"),
        (OnGpu, r"X\.cpu\(\)"),
        (lambda: tensor().to("meta"), r"X\.cpu\(\)"),
        (lambda: tensor().to_sparse(), "SciPy sparse"),
        (lambda: Path("rows.npy"), "open_rows"),
        (lambda: [X, X[:5]], r"concatenate\(X\)"),
        (dataset, r"X\[column\]"),
        (lambda: pa.table({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "v": LISTS}), r"X\['v'\]"),
    ],
)
def test_anything_else_is_refused_with_the_way_out(make, way_out):
    for call in (KMeans(3).fit, KMeans(3).fit(X).predict):
        with pytest.raises((TypeError, ValueError), match=way_out):
            call(make())


def test_none_of_those_libraries_is_imported():
    code = (
        "import sys; from fastclust import KMeans; KMeans(1).fit([[1, 2]]).predict([[3, 4]]);"
        "assert not {'torch', 'polars', 'datasets', 'ml_dtypes'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


TABLE = pd.DataFrame(X.astype(np.int64), columns=list("abcd"))
ENCODED = {
    "categorical": lambda: TABLE.astype("category"),
    "one categorical": lambda: TABLE.astype({"b": "category"}),
    "arrow dictionary": lambda: pa.table(TABLE.astype("category")),
    "dask categorical": lambda: dd.from_pandas(TABLE.astype("category"), 2),
    "sparse": lambda: TABLE.astype(pd.SparseDtype(int, 0)),
    "sparse around 1": lambda: TABLE.astype(pd.SparseDtype(int, 1)),
    "one sparse": lambda: TABLE.astype({"b": pd.SparseDtype(int, 0)}),
}


@pytest.mark.parametrize("estimator", [KMeans, KMedian])
@pytest.mark.parametrize("form", ENCODED)
def test_encoded_columns_count_as_their_numbers(form, estimator):
    frame = ENCODED[form]()
    model, reference = (estimator(3, init=X[:3]).fit(rows) for rows in (frame, TABLE))
    assert model.inertia_ == pytest.approx(reference.inertia_)
    assert list(model.feature_names_in_) == list("abcd")
    assert_array_equal(model.predict(frame), reference.labels_)


def test_dummies_stay_sparse():
    dummies = pd.get_dummies(pd.Series(list("xyz" * 10)), sparse=True)
    assert as_data(dummies, sparse=True).sparse
    assert KMeans(3, random_state=0).fit(dummies).inertia_ == 0


def test_categories_of_text_or_with_gaps_are_refused():
    with pytest.raises(ValueError, match="Column 'a' of X holds"):
        KMeans(1).fit(pd.DataFrame({"a": pd.Categorical(["1", "2"])}))
    with pytest.raises(ValueError, match=r"NaN at row 1, column 0 \('a'\)"):
        KMeans(1).fit(pd.DataFrame({"a": pd.Categorical([1, None])}))


@pytest.mark.parametrize("ids", [[1, 2, 3], ["a", "b", "c"]])
@pytest.mark.parametrize("cells", [[[0.0, 1.0]] * 3, list(np.eye(3)), [None, [0.0], [1.0]]])
def test_a_frame_with_ids_beside_its_vectors_is_told_what_to_pass(ids, cells):
    with pytest.raises(ValueError, match=r"To cluster its vectors, pass X\['v'\]"):
        KMeans(2).fit(pd.DataFrame({"id": ids, "v": cells}))
