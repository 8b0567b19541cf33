"""Values that JSON lacks, taken apart into ones that it has, and put together again."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from scipy import sparse

from elmwood._utils.types import Array, Matrix


def _decimal(text: str) -> Decimal:
    # Turning 1e999999999 into an integer, as NumPy would for a size, takes hours.
    if abs((number := Decimal(text)).adjusted()) > 1000:
        raise ValueError(f"the decimal {text[:30]} is out of range")
    return number


# Each is written as {tag: text}. A datetime is also a date, so it comes first.
SPELLED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, float.__repr__, float),  # only NaN and the infinities
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, _decimal),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
}

# Each is written as {tag: [items]}.
COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}

_BIT_GENERATORS: dict[str, Any] = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}


def take_apart(value: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the tag and fields of a NumPy or SciPy object, or None if it is not one."""
    if isinstance(value, np.random.RandomState):
        return "random_state", {"state": value.get_state(legacy=False)}
    if isinstance(value, np.random.Generator):
        return "generator", {"state": value.bit_generator.state}
    if sparse.issparse(value):
        rows = value.tocsr()
        fields = {name: getattr(rows, name) for name in ("data", "indices", "indptr", "shape")}
        return "sparse", {**fields, "is_matrix": isinstance(value, sparse.spmatrix)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return "object_array", {"shape": value.shape, "items": value.ravel().tolist()}
    return None


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    # NumPy would read its buffers at these positions without checking them.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a random state points outside its buffer")
    bits = _BIT_GENERATORS[state["bit_generator"]](0)
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    random_state = np.random.RandomState(_bit_generator(state))
    random_state.set_state(state)  # adds the normal deviate that it may be holding
    return random_state


def _sparse(data: Array, indices: Array, indptr: Array, shape: Any, is_matrix: bool) -> Matrix:
    kind = sparse.csr_matrix if is_matrix else sparse.csr_array
    matrix = kind((data, indices, indptr), shape=shape)
    # SciPy's products trust the indices, and its own check passes over a matrix with no entries.
    matrix.check_format(full_check=True)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise ValueError("a sparse matrix has rows out of order")
    return matrix


def _object_array(shape: tuple[int, ...], items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


BUILDERS: dict[str, Callable[..., Any]] = {
    "generator": lambda state: np.random.Generator(_bit_generator(state)),
    "object_array": _object_array,
    "random_state": _random_state,
    "sparse": _sparse,
}
