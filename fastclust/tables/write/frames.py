"""Gathering rows in a data frame, with the values and the types that they came with."""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.read.pandas_metadata import with_types
from fastclust.tables.read.table import PandasType


def gathered(
    names: list[str],
    blocks: Iterable[list[pa.Array]],
    pandas_types: Mapping[int, PandasType],
    backend: Any,
) -> nw.DataFrame[Any]:
    """Return blocks of columns as one frame of the library ``backend``."""
    table = pa.Table.from_batches(pa.record_batch(columns, names=names) for columns in blocks)
    types = dict(pandas_types)
    for j, cells in enumerate(table.columns):
        if pa.types.is_dictionary(cells.type):
            continue
        if j in types and types[j]["pandas_type"] == "categorical":
            is_ordered = bool((types[j]["metadata"] or {}).get("ordered"))
            table = table.set_column(j, names[j], _categorical(cells, is_ordered))
        elif j not in types and pa.types.is_integer(cells.type) and cells.null_count:
            # pandas would make floats of these, which do not hold all digits of a long id.
            dtype = str(cells.type).replace("u", "U").replace("i", "I")
            types[j] = {"pandas_type": str(cells.type), "numpy_type": dtype, "metadata": None}
    table = table.replace_schema_metadata(with_types(table.schema, types).metadata)
    if nw.Implementation.from_backend(backend).is_pandas():
        frame: nw.DataFrame[Any] = nw.from_native(table.to_pandas(), eager_only=True)
        return frame
    return nw.from_arrow(table, backend=backend)


def _categorical(cells: pa.ChunkedArray, is_ordered: bool) -> pa.Array | pa.ChunkedArray:
    """Make a category again of numbers or dates, which Parquet stores as plain values."""
    if isinstance(cells.type, pa.BaseExtensionType):  # Arrow cannot sort intervals or periods
        return cells
    values = cells.unique().drop_null().sort()
    codes = pc.index_in(cells, values).combine_chunks()
    return pa.DictionaryArray.from_arrays(codes, values, ordered=is_ordered)
