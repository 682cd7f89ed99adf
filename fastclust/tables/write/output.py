"""Writing rows as CSV, TSV or Parquet, with the input's cells as they came."""

import contextlib
import gzip
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fastclust.support.workers import mapped
from fastclust.tables.read.notation import ANY_NUMBER, is_number, matches, plain
from fastclust.tables.read.pandas_metadata import with_types
from fastclust.tables.read.spelling import as_text
from fastclust.tables.read.table import PandasType, distinct

_LOOKED_AT = 1 << 13
_FORMULA_START = r"\s*[-=+@＝＋－＠]"


class Joined(NamedTuple):
    """Several columns whose cells need no quotes, and have the delimiter between them already."""

    lines: pa.Array


def defused(text: str) -> str:
    """Put a ' before a text that a spreadsheet would run as a formula.

    Where the list separator is a semicolon, a spreadsheet splits a CSV file there even inside
    quotes. So an = after a semicolon or a tab gets a ' too.
    """
    return re.sub(rf"(^(?={_FORMULA_START})|[;\t](?=\s*=))", r"\1'", text)


def defused_cells(cells: pa.Array) -> pa.Array:
    """Put a ' before the texts that a spreadsheet would run. Numbers and dashes stay."""
    kind = plain(cells[:0]).type
    if is_number(kind) or pa.types.is_temporal(kind) or isinstance(kind, pa.BaseExtensionType):
        return cells
    text = as_text(cells)
    live = matches(text, rf"(?s){_FORMULA_START}.*|.*[;\t]\s*=.*")
    if live.any():
        live &= ~matches(text, rf"\s*(?:{ANY_NUMBER}%?|-+|-[0-9:.]+)\s*")
        safe = [defused(cell) for cell in text.filter(live).to_pylist()]
        return pc.replace_with_mask(text, pa.array(live), pa.array(safe, text.type))
    return text


def write_rows(
    file: BinaryIO,
    name: str,
    header: Sequence[str],
    blocks: Iterable[list[pa.Array]],
    pandas_types: Mapping[int, PandasType] | None = None,
    *,
    marked: bool = False,
) -> None:
    """Write blocks of columns in the format that the file's ``name`` implies.

    Text that is ``marked`` starts with a byte-order mark, without which Excel garbles accents.
    """
    if not (delimiter := delimiter_of(name)):
        _write_parquet(file, distinct(header, key=str), blocks, pandas_types or {})
        return
    with contextlib.ExitStack() as stack:
        if name.lower().endswith(".gz"):
            packed = gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0)
            file = cast(BinaryIO, stack.enter_context(packed))
        titles = _quoted(pa.array(header), delimiter).to_pylist()
        file.write(f"{delimiter.join(titles)}\n".encode("utf-8-sig" if marked else "utf-8"))
        for lines in mapped(lambda columns: _lines(columns, delimiter), blocks):
            file.write(lines)


def delimiter_of(name: str) -> str | None:
    """Return the delimiter that a file's name implies, or None for Parquet."""
    if name.lower().endswith((".parquet", ".pq")):
        return None
    return "\t" if name.lower().removesuffix(".gz").endswith((".tsv", ".tab")) else ","


def _storable(cells: pa.Array) -> pa.Array:
    """Parquet has no categories of intervals or periods, so each row gets its own value."""
    is_categorical = pa.types.is_dictionary(cells.type)
    if is_categorical and isinstance(cells.type.value_type, pa.BaseExtensionType):
        return cells.dictionary_decode()
    return cells


def _repeats(cells: pa.Array) -> bool:
    """Tell whether a dictionary may pay. Trying one on measurements takes four times as long."""
    if pa.types.is_nested(cells.type):
        return False
    if not is_number(cells.type) or pa.types.is_decimal(cells.type):
        return True
    some = cells[:_LOOKED_AT].to_numpy(zero_copy_only=False)
    return len(np.unique(some)) < 0.9 * len(some)


def _write_parquet(
    file: BinaryIO,
    names: list[str],
    blocks: Iterable[list[pa.Array]],
    pandas_types: Mapping[int, PandasType],
) -> None:
    with contextlib.ExitStack() as stack:
        writer = None
        for columns in blocks:
            batch = pa.record_batch(list(map(_storable, columns)), names=names)
            if writer is None:
                schema = with_types(batch.schema, pandas_types)
                coded = list(itertools.compress(names, map(_repeats, batch.columns)))
                writer = pyarrow.parquet.ParquetWriter(file, schema, use_dictionary=coded)
                stack.enter_context(writer)
            writer.write_batch(batch)


def _bytes(text: pa.Array) -> memoryview:
    """Return the characters of all cells, end to end."""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    return memoryview(data[int(ends[0]) : int(ends[1])] if data else b"")


def _joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
    texts = [
        pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in (*parts, between)
    ]
    return pc.binary_join_element_wise(*texts)


def _quoted(cells: pa.Array, delimiter: str) -> pa.Array:
    # Arrow's own CSV writer quotes every text, which turns 39.1 into "39.1".
    text, special = as_text(cells), f'"\r\n{delimiter}'
    content = b"" if is_number(cells.type) else bytes(_bytes(text))
    if not any(character in content for character in special.encode()):
        return text
    quoted = _joined('"', pc.replace_substring(text, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)


def _lines(columns: list[pa.Array | Joined], delimiter: str) -> memoryview:
    fields = [c.lines if isinstance(c, Joined) else _quoted(c, delimiter) for c in columns]
    fields[-1] = _joined(fields[-1], "\n")
    return _bytes(_joined(*fields, between=delimiter))
