"""What pandas knows of a frame and Arrow's types do not say: its index, and its own dtypes.

pandas stores this as JSON in a schema's metadata, with one entry for each column.
"""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastclust.tables.read.table import PandasType, RowLabels, Table


def declared_type(field: pa.Field) -> pa.DataType | None:
    """Return a type such as pandas' periods, which Arrow takes for numbers without pandas."""
    marks = field.metadata or {}
    name = marks.get(b"ARROW:extension:name", b"")
    if not name.startswith(b"pandas.") or isinstance(field.type, pa.BaseExtensionType):
        return None

    class Declared(pa.ExtensionType):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(field.type, name.decode())

        def __arrow_ext_serialize__(self) -> bytes:
            return bytes(marks.get(b"ARROW:extension:metadata", b""))

        @classmethod
        def __arrow_ext_deserialize__(cls, *_: object) -> "Declared":
            return cls()

    return Declared()


def apply_metadata(table: Table, schema: pa.Schema, n_rows: int) -> None:
    """Give a table the index and the dtypes of the frame that it was made from, if any."""
    with contextlib.suppress(ValueError, LookupError, TypeError):  # absent, or not by pandas
        metadata = schema.pandas_metadata
        entries = {entry["field_name"]: entry for entry in metadata["columns"]}
        names, index = list(enumerate(schema.names)), metadata["index_columns"]
        table.index = frozenset(j for j, name in names if name in index)
        table.pandas_types = {j: _type_in(entries[name]) for j, name in names if name in entries}
        table.categorical = frozenset(
            j for j, kind in table.pandas_types.items() if kind["pandas_type"] == "categorical"
        )
        for level in index:
            if not isinstance(level, str):
                table.row_labels = _range_index(level, n_rows)


def _type_in(entry: dict[str, Any]) -> PandasType:
    return {key: entry[key] for key in ("pandas_type", "numpy_type", "metadata")}


def _range_index(level: dict[str, Any], n_rows: int) -> RowLabels | None:
    """Spell out an index of evenly spaced whole numbers, of which pandas stores only the ends."""
    labels, name = range(level["start"], level["stop"], level["step"]), level["name"]
    # Other programs copy the metadata when they filter a file, and then it no longer holds.
    if len(labels) != n_rows or (name is None and labels == range(n_rows)):
        return None

    def cells(rows: slice) -> list[pa.Array]:
        return [pa.array(labels.start + labels.step * np.arange(rows.start, rows.stop))]

    return RowLabels(["index" if name is None else str(name)], cells)


def types_of(frame: Any) -> dict[int, PandasType]:
    """Return the dtypes of a pandas frame that are not NumPy's, such as nullable integers."""
    types = {}
    for j, dtype in enumerate(frame.dtypes):
        if not isinstance(dtype, np.dtype):
            with contextlib.suppress(pa.ArrowException, TypeError):  # it is read as text
                schema = pa.Table.from_pandas(frame.iloc[:0, [j]], preserve_index=False).schema
                types[j] = _type_in(schema.pandas_metadata["columns"][0])
    return types


def with_types(schema: pa.Schema, types: Mapping[int, PandasType]) -> pa.Schema:
    """Return a schema from which pandas takes these dtypes for the columns at these positions."""
    if not types:
        return schema
    names = schema.names
    entries = [{"name": names[j], "field_name": names[j], **kind} for j, kind in types.items()]
    metadata = {"index_columns": [], "column_indexes": [], "columns": entries}
    return schema.with_metadata({"pandas": json.dumps(metadata)})
