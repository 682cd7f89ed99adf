"""Reading a column in which each cell is a list of numbers, such as an embedding."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.read.notation import Parsed, is_number


def holds_vectors(kind: pa.DataType) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in tests) and is_number(kind.value_type)


class Vectors:
    """Reads one column. A list of another length than the first, or than ``length``, is bad."""

    def __init__(self, length: int = 0) -> None:
        self.length = length

    def parse(self, cells: pa.Array) -> Parsed:
        """Return values of shape (n_rows, length)."""
        if not holds_vectors(cells.type):
            bad = cells.is_valid().to_numpy(zero_copy_only=False)
            return Parsed(np.full((len(cells), max(self.length, 1)), np.nan), bad, 0)
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        if not self.length and lengths.any():
            self.length = int(lengths[lengths > 0][0])
        whole = (lengths == self.length) & (lengths > 0)
        numbers = cells.filter(whole).flatten().cast(pa.float64(), safe=False)
        values = np.full((len(cells), max(self.length, 1)), np.nan)
        values[whole] = numbers.to_numpy(zero_copy_only=False).reshape(-1, values.shape[1])
        bad = (~whole & (lengths > 0)) | np.isinf(values).any(axis=1)
        values[bad] = np.nan
        return Parsed(values, bad, 0)
