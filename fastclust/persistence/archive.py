"""The container of a saved model: a zip file of one JSON document and plain arrays.

docs/model-format.md is the specification. Nothing in a file is ever run or unpickled.
"""

import io
import json
import math
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from fastclust.support.limits import check_memory

FORMAT, VERSION = "fastclust-model", 3
_MANIFEST = "model.json"
_KINDS = "biuf"


class ModelFileError(ValueError):
    """A file is not a model that this version can load."""


def _encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in _KINDS:
        arrays.append(value)
        return {"array": f"{len(arrays) - 1}.npy"}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"map": {key: _encode(item, arrays) for key, item in value.items()}}
    raise TypeError(f"a {type(value).__name__} cannot be stored without pickle")


def is_storable(value: Any) -> bool:
    try:
        _encode(value, [])
    except TypeError:
        return False
    return True


def write(file: BinaryIO, content: dict[str, Any]) -> None:
    """Write nested numbers, strings, lists, dictionaries and arrays. Equal in, equal out."""
    arrays: list[NDArray[Any]] = []
    parts = {key: _encode(value, arrays) for key, value in content.items()}
    manifest = {"format": FORMAT, "version": VERSION, **parts}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def _array(data: bytes) -> NDArray[Any]:
    """Parse an .npy member. NumPy's own reader allocates whatever the header declares."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in _KINDS:
        raise ValueError(f"an array has the type {dtype}")
    flat = np.frombuffer(data, dtype, offset=stream.tell())
    shaped = flat.reshape(shape, order="F" if fortran else "C")
    return np.array(shaped, dtype.newbyteorder("="), order="C")


def _decode(value: Any, archive: zipfile.ZipFile, unread: set[str]) -> Any:
    match value:
        case list():
            return [_decode(item, archive, unread) for item in value]
        case {"float": str(text)}:
            return float(text)
        case {"array": str(name)} if name in unread:
            unread.remove(name)  # or a small file could name one array a million times
            return _array(archive.read(name))
        case {"map": dict(items)}:
            return {key: _decode(item, archive, unread) for key, item in items.items()}
        case dict():
            raise ValueError(f"there is no value {str(value)[:60]}")
    return value


def read(file: BinaryIO, name: str) -> dict[str, Any]:
    """Return what ``write`` was given. Damage raises whatever the decoders raise."""
    foreign = ModelFileError(f"{name} is not a fastclust model.")
    if file.read(4) != b"PK\x03\x04":
        raise foreign
    with zipfile.ZipFile(file) as archive:
        if _MANIFEST not in archive.namelist():
            raise foreign
        # A compressed member may swell to any size, whatever it declares.
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ModelFileError(f"{name} is compressed, which no file from fastclust.save is.")
        size = sum(max(member.file_size, member.compress_size) for member in archive.infolist())
        if size > file.seek(0, io.SEEK_END):
            raise ValueError("its members are larger than the file")
        check_memory(2.0 * size, "its content", "")
        manifest = json.loads(archive.read(_MANIFEST))
        if not isinstance(manifest, dict) or manifest.pop("format", None) != FORMAT:
            raise foreign
        version = manifest.pop("version", None)
        if type(version) is not int or version < 1:
            raise ValueError("it has no version")
        if version > VERSION:
            raise ModelFileError(
                f"{name} has format version {version}, and this fastclust reads up to "
                f"{VERSION}. Upgrade fastclust to load it."
            )
        unread = set(archive.namelist())
        return {key: _decode(value, archive, unread) for key, value in manifest.items()}
