"""Parameters and attributes as JSON. A value that JSON lacks is written as ``{tag: content}``."""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import model_selection

from elmwood._io.model_files.container import is_plain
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


_SPLITTERS = {
    name: getattr(model_selection, name)
    for name in (
        *("GroupKFold", "GroupShuffleSplit", "KFold", "LeaveOneGroupOut", "LeaveOneOut"),
        *("LeavePGroupsOut", "PredefinedSplit", "ShuffleSplit", "StratifiedGroupKFold"),
        *("StratifiedKFold", "StratifiedShuffleSplit", "TimeSeriesSplit"),
    )
}


def take_apart(value: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the tag and fields of another library's object, or None if a file cannot hold it."""
    if type(value) in _SPLITTERS.values():
        parameters = {name: getattr(value, name) for name in signature(type(value)).parameters}
        return "splitter", {"name": type(value).__name__, "parameters": parameters}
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
    "splitter": lambda name, parameters: _SPLITTERS[name](**parameters),
}


class Writer:
    """Turns values into JSON, and gathers their arrays, of which each is stored once."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._places: dict[int, int] = {}

    def value(self, value: Any, place: str) -> Any:
        """Return a value as JSON. `place` says where in the model it is, for messages."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in (list, range):
            return [self.value(each, place) for each in value]
        if kind in COLLECTIONS.values():
            return {kind.__name__: self.value(list(value), place)}
        if isinstance(value, Mapping):
            return {"dict": self.value([list(pair) for pair in value.items()], place)}
        if hasattr(kind, "__array__"):  # a pandas or Polars column stands for its values
            value = np.asarray(value)
            if is_plain(value.dtype):
                if (at := self._places.setdefault(id(value), len(self.arrays))) == len(self.arrays):
                    self.arrays.append(value)
                return {"scalar" if issubclass(kind, np.generic) else "array": at}
        for tag, (spelled_kind, spell, _) in SPELLED.items():
            if issubclass(kind, spelled_kind):
                return {tag: spell(value)}
        if apart := take_apart(value):
            return {apart[0]: {name: self.value(part, place) for name, part in apart[1].items()}}
        if (kind.__module__, kind.__name__) == ("torch", "device"):
            return str(value)
        return self.other(value, place)

    def other(self, value: Any, place: str) -> Any:
        """Refuse a value, with the reason."""
        kind = type(value)
        if hasattr(kind, "fit"):
            what = f"{kind.__module__.partition('.')[0]}'s {kind.__name__}"
            reason = "a model file holds only elmwood's estimators, and pipelines of them"
        elif callable(value):
            what = f"the callable {getattr(value, '__name__', kind.__name__)}"
            reason = "a model file holds no code. Choose a built-in option by its name"
        else:
            what = f"of the type {kind.__name__}"
            reason = "a model file holds only estimators, numbers, text, dates and arrays"
        raise TypeError(f"Cannot save: {place} is {what}, and {reason}. To keep it, use pickle.")


class Reader:
    """Turns JSON back into values, trusting none of it."""

    def __init__(self, arrays: list[Array]) -> None:
        self.arrays = arrays

    def value(self, data: Any) -> Any:
        """Return the value that some JSON stands for."""
        if isinstance(data, list):
            return [self.value(each) for each in data]
        if not isinstance(data, dict):
            return data
        [(tag, content)] = data.items()
        if tag in ("array", "scalar"):
            array = entry(self.arrays, content)
            return array if tag == "array" else array.reshape(())[()]
        if tag in SPELLED and isinstance(content, str):
            return SPELLED[tag][2](content)
        if (tag == "dict" or tag in COLLECTIONS) and isinstance(content, list):
            return COLLECTIONS.get(tag, dict)(self.value(content))
        if tag in BUILDERS:
            return BUILDERS[tag](**self.members(content))
        return self.other(tag, content)

    def members(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return the value of each name."""
        return {name: self.value(each) for name, each in data.items()}

    def other(self, tag: str, content: Any) -> Any:
        """Refuse a tag."""
        raise ValueError(f"it holds a {tag!r}, which this release does not know")


def entry(entries: list[Any], position: object) -> Any:
    """Follow a reference."""
    if type(position) is not int or not 0 <= position < len(entries):
        raise ValueError(f"it refers to the entry {position!r}, which is missing")
    return entries[position]
