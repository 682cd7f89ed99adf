"""Taking in the commonest kinds of new rows, in less time than it takes to predict one."""

import sys
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastclust.data.checks import float_type, is_finite
from fastclust.data.mapped import mapping_of
from fastclust.data.sparse import as_csr

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_FEW_VALUES = 2**16  # a copy of so many takes no memory to speak of


def _is_frame(X: Any, library: str) -> bool:
    return type(X) is getattr(sys.modules.get(library), "DataFrame", None)


def _values_of(X: Any, names: Any) -> Any:
    """The array of a small frame, if its columns are those of the fit and hold numbers."""
    if _is_frame(X, "pandas") and X.size <= _FEW_VALUES:
        return X.to_numpy() if X.columns.tolist() == names.tolist() else None
    if _is_frame(X, "polars") and X.height * X.width <= _FEW_VALUES:
        numeric = all(kind.is_float() or kind.is_integer() for kind in set(X.dtypes))
        return X.to_numpy() if numeric and X.columns == names.tolist() else None
    return None


def ready_rows(fitted: dict[str, Any], X: Any, sparse: bool) -> Any:
    """Return rows in memory that plainly suit a model with these attributes, or else None.

    A float array that needs no copy is not checked for NaN. Whatever is in doubt is left to
    ``new_data``, which knows every kind of input and explains what is wrong with it.
    """
    width = fitted.get("n_features_in_")
    if (names := fitted.get("feature_names_in_")) is not None:
        X = _values_of(X, np.asarray(names))
    elif type(X) is not np.ndarray:
        return as_csr(X) if sparse and issparse(X) and X.shape[1:] == (width,) else None
    if X is None or len(shape := X.shape) != 2 or shape[1] != width or not shape[0]:
        return None
    base = X.base
    in_memory = base is None or (type(base) is np.ndarray and base.base is None)
    if not in_memory and mapping_of(X) is not None:
        return None
    if names is None and X.dtype in _FLOATS and (flags := X.flags).c_contiguous and flags.aligned:
        return X
    if X.dtype.kind not in "biuf" or X.size > _FEW_VALUES:
        return None
    rows = np.array(X, float_type(X.dtype), order="C")
    return rows if is_finite(rows) else None
