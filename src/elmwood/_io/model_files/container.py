"""The bytes of a model file: a signature, a header, a JSON document, arrays and a checksum.

Nothing is compressed, so its arrays never take more than its own size.
"""

import hashlib
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from elmwood import __version__
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

FORMAT = 3
SIGNATURE = b"elmwood model\n"
MAX_HEADER_BYTES = 1024
MAX_JSON_BYTES = 2**27

_CHECKSUM_BYTES = 32
_PARSED_JSON_RATIO = 30  # Python's objects take up to this many times the size of their text
_PLAIN_TYPE = re.compile(r"\|[biu]1|<[iufc]\d{1,2}|(\|S|<U)[1-9]\d{0,6}|<[Mm]8(\[\w{1,8}\])?")


class ModelFileError(ValueError):
    """A file is not a model that this release can read."""


@dataclass(frozen=True, eq=False)
class Contents:
    """What a model file holds. The document refers to `arrays` by position."""

    version: int
    document: dict[str, Any]
    arrays: list[Array]


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Tell whether values of this type are nothing but their bytes."""
    return dtype.kind in "biufcSUMm" and bool(_PLAIN_TYPE.fullmatch(dtype.newbyteorder("<").str))


def write_contents(contents: Contents, file: BinaryIO) -> None:
    """Write a model file."""
    checksum = hashlib.sha256()
    for piece in _pieces(contents):
        checksum.update(piece)
        file.write(piece)
    file.write(checksum.digest())


def read_contents(file: BinaryIO) -> Contents:
    """Read a model file of this format or an earlier one."""
    version, json_bytes, array_bytes = _read_header(file)
    start, size = file.tell(), file.seek(0, os.SEEK_END)
    expected = start + json_bytes + array_bytes + _CHECKSUM_BYTES
    if size != expected:
        fault = "is cut short" if size < expected else "has been altered"
        raise ModelFileError(f"it {fault}: it has {size:,} bytes, and should have {expected:,}")
    if json_bytes > MAX_JSON_BYTES:
        raise ModelFileError(f"its JSON has {json_bytes:,} bytes; the limit is {MAX_JSON_BYTES:,}")
    needed = array_bytes + _PARSED_JSON_RATIO * json_bytes
    require_memory(needed, "Loading this model", "Load it on a larger machine.")
    _require_checksum(file, size - _CHECKSUM_BYTES)
    file.seek(start)
    document = json.loads(file.read(json_bytes))
    return Contents(version, document, _read_arrays(file, document["arrays"], array_bytes))


def _pieces(contents: Contents) -> Iterator[Any]:
    layouts: list[dict[str, Any]] = [
        {
            "dtype": array.dtype.newbyteorder("<").str,
            "shape": array.shape,
            "order": "F" if array.flags.fnc else "C",  # the order decides how products round
        }
        for array in contents.arrays
    ]
    document = _json_line(contents.document | {"arrays": layouts})
    if len(document) > MAX_JSON_BYTES:
        raise ValueError(
            f"Cannot save the model: its text takes {len(document):,} bytes, and the limit is "
            f"{MAX_JSON_BYTES:,}. Drop the columns that have millions of categories."
        )
    header = {
        "format": contents.version,
        "elmwood": __version__,
        "json_bytes": len(document),
        "array_bytes": sum(array.nbytes for array in contents.arrays),
    }
    yield from (SIGNATURE, _json_line(header), document)
    for array, layout in zip(contents.arrays, layouts, strict=True):
        yield array.astype(layout["dtype"], copy=False).ravel(layout["order"]).view(np.uint8).data


def _json_line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def _read_header(file: BinaryIO) -> tuple[int, int, int]:
    signature = file.read(len(SIGNATURE))
    if not SIGNATURE.startswith(signature):
        raise ModelFileError(
            "it is not an elmwood model file, as elmwood.save writes them. "
            "In a command, the model comes before the table"
        )
    line = file.readline(MAX_HEADER_BYTES)
    if not line.endswith(b"\n") and len(line) < MAX_HEADER_BYTES:
        raise ModelFileError("it is cut short" if signature else "it is empty")
    header = json.loads(line)
    # The version comes first, since a later format may change everything after it.
    if (version := _count(header["format"])) > FORMAT:
        raise ModelFileError(
            f"it has format {version}, from elmwood {str(header.get('elmwood'))[:20]}, and this is "
            f"elmwood {__version__}, which reads up to format {FORMAT}. Upgrade elmwood"
        )
    if not version:
        raise ValueError("there was never a format 0")
    return version, _count(header["json_bytes"]), _count(header["array_bytes"])


def _require_checksum(file: BinaryIO, n_bytes: int) -> None:
    file.seek(0)
    checksum = hashlib.sha256()
    for start in range(0, n_bytes, 2**20):
        checksum.update(file.read(min(2**20, n_bytes - start)))
    if file.read() != checksum.digest():
        raise ModelFileError("it has been damaged or altered: its checksum does not match")


def _read_arrays(file: BinaryIO, layouts: list[dict[str, Any]], n_bytes: int) -> list[Array]:
    arrays = []
    for layout in layouts:
        if not _PLAIN_TYPE.fullmatch(layout["dtype"]):
            raise ValueError(f"an array has the type {layout['dtype']!r}")
        dtype, shape = np.dtype(layout["dtype"]), [_count(each) for each in layout["shape"][:33]]
        n_bytes -= (size := math.prod(shape) * dtype.itemsize)
        if n_bytes < 0:
            raise ValueError("its arrays are larger than the file")
        data = np.empty(size, np.uint8)
        file.readinto(data)  # type: ignore[attr-defined]
        if dtype.kind == "U" and data.view("<u4").max(initial=0) > sys.maxunicode:
            raise ValueError("an array's text is not Unicode")
        arrays.append(data.view(dtype).reshape(shape, order=layout["order"]))
    if n_bytes:
        raise ValueError("its arrays do not fill the file")
    return arrays


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise ValueError(f"{value!r} is not a count")
    return value
