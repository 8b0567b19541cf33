"""The kinds of field that records have. Each writes its value, and checks it on reading."""

import math
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from elmwood._io.model_files.values import Reader, Writer
from elmwood._utils.inputs import surely_finite

# The length of each named dimension so far. A record sees its own, and those of its holders.
Sizes: TypeAlias = ChainMap[str, int]
_MODEL_WIDE = ("columns", "outputs")
_AS_IN_JSON = (str, bool, type(None))


def require(condition: object, fault: str) -> None:
    """Refuse what a file holds."""
    if not condition:
        raise ValueError(fault)


def bind(sizes: Sizes, dimension: int | str, length: int) -> None:
    """Check a length against a number, or against a name such as "rows" or "columns+2"."""
    name, _, extra = str(dimension).partition("+")
    if isinstance(dimension, str) and name not in sizes:
        sizes.maps[-1 if name in _MODEL_WIDE else 0][name] = length - int(extra or 0)
    expected = dimension if isinstance(dimension, int) else sizes[name] + int(extra or 0)
    require(length == expected, f"has a length of {length:,} where {expected:,} is needed")


@dataclass(frozen=True)
class Field:
    """A value that passes a test. `meaning` says what it should have been."""

    meaning: str = "anything"
    test: Callable[[Any], object] = lambda _: True

    def write(self, value: Any, writer: Writer, place: str) -> Any:
        if type(value) in _AS_IN_JSON:
            return value
        plain = value.item() if isinstance(value, np.generic) else value
        return writer.value(plain, place)

    def read(self, data: Any, reader: Reader, sizes: Sizes) -> Any:
        if not self.test(value := data if type(data) in _AS_IN_JSON else reader.value(data)):
            raise ValueError(f"must be {self.meaning}")
        return value


def number(least: float = -math.inf, most: float = math.inf) -> Field:
    """Return the field of a finite number within these bounds."""
    return Field(
        f"a number from {least:g} to {most:g}",
        lambda each: type(each) in (int, float) and least <= each <= most and math.isfinite(each),
    )


def whole(meaning: str, least: int, most: float = math.inf) -> Field:
    """Return the field of an integer within these bounds."""
    return Field(meaning, lambda each: type(each) is int and least <= each <= most)


def choice(*words: str) -> Field:
    """Return the field of one of these words."""
    return Field(f"one of {', '.join(words)}", lambda each: type(each) is str and each in words)


TEXT: Field = Field("text", lambda each: type(each) is str)
FLAG: Field = Field("true or false", lambda each: type(each) is bool)
COUNT: Field = whole("a count", 0, 2**63 - 1)
POSITIVE: Field = number(5e-324)


class ArrayOf(Field):
    """An array of named dimensions. Indices must lie `below` the length of another."""

    def __init__(
        self,
        *shape: int | str,
        kinds: str = "f",
        below: str = "",
        finite: bool = True,
        csr: bool = False,
        unbounded: bool = False,  # which allows infinity, but not NaN
    ) -> None:
        self.unbounded = unbounded
        self.shape, self.below, self.finite, self.csr = shape, below, finite, csr
        self.kinds = "i" if below else kinds

    def read(self, data: Any, reader: Reader, sizes: Sizes) -> Any:
        array = reader.value(data)
        values = array.data if self.csr and sparse.issparse(array) else array
        require(isinstance(values, np.ndarray), "must be an array")
        # LAPACK and SciPy's sparse matrices take no float16, so only a user's rows may have it.
        usable = values.itemsize <= 8 and (values.dtype != np.float16 or self.kinds != "f")
        require(values.dtype.kind in self.kinds and usable, f"cannot be of {values.dtype}")
        require(array.ndim == len(self.shape), f"must have {len(self.shape)} dimensions")
        for dimension, length in zip(self.shape, array.shape, strict=True):
            bind(sizes, dimension, length)
        if self.unbounded:
            require(not np.isnan(values).any(), "is not a number")
        elif self.finite:
            require(surely_finite(values) or np.isfinite(values).all(), "is not finite")
        if self.below:
            inside = (values >= 0) & (values < sizes[self.below])
            require(inside.all(), f"points outside the {self.below}")
        return array


class Maybe(Field):
    """A field, or null."""

    def __init__(self, field: Field) -> None:
        self.field = field

    def write(self, value: Any, writer: Writer, place: str) -> Any:
        return None if value is None else self.field.write(value, writer, place)

    def read(self, data: Any, reader: Reader, sizes: Sizes) -> Any:
        return None if data is None else self.field.read(data, reader, sizes)


class Resized(Field):
    """A field that is checked against other sizes than its holder's."""

    def __init__(self, field: Field, resize: Callable[[Sizes], Sizes]) -> None:
        self.field, self.resize = field, resize

    def write(self, value: Any, writer: Writer, place: str) -> Any:
        return self.field.write(value, writer, place)

    def read(self, data: Any, reader: Reader, sizes: Sizes) -> Any:
        return self.field.read(data, reader, self.resize(sizes))


class ListOf(Field):
    """A list, which is read as a tuple."""

    def __init__(self, field: Field, length: int | str | None = None, empty: bool = True) -> None:
        self.field, self.length, self.empty = field, length, empty

    def write(self, value: Any, writer: Writer, place: str) -> Any:
        return [self.field.write(each, writer, place) for each in value]

    def read(self, data: Any, reader: Reader, sizes: Sizes) -> Any:
        require(isinstance(data, list) and (data or self.empty), "must list something")
        if self.length:
            bind(sizes, self.length, len(data))
        return tuple(self.field.read(each, reader, sizes) for each in data)


class Record(Field):
    """Named fields, held in memory by the class at `address`, which is imported only when met.

    The names are the format's. Where a class keeps one otherwise, `at` gives the attribute and
    `build` makes the object. `rule` is what must hold between the fields. An `optional` field
    that a file lacks takes the class's default.
    """

    fields: dict[str, Field]
    optional: tuple[str, ...]
    rule: Callable[[Any, Sizes], object]

    def __init__(
        self,
        address: str,
        fields: dict[str, Field],
        *,
        at: dict[str, str] | None = None,
        build: Callable[..., Any] | None = None,
        rule: Callable[[Any, Sizes], object] = lambda *_: True,
        optional: tuple[str, ...] = (),
    ) -> None:
        self.address, self.fields, self.at = address, fields, at or {}
        self.build, self.rule, self.optional = build, rule, optional

    @cached_property
    def _class(self) -> Any:
        return resolve_name(f"elmwood.{self.address}")

    def holds(self, value: Any) -> bool:
        """Tell whether a value is of exactly this class. A subclass may behave otherwise."""
        return f"{type(value).__module__}:{type(value).__name__}" == f"elmwood.{self.address}"

    def write(self, value: Any, writer: Writer, place: str) -> Any:
        return {
            name: field.write(attrgetter(self.at.get(name, name))(value), writer, f"{place}.{name}")
            for name, field in self.fields.items()
        }

    def read(self, data: Any, reader: Reader, sizes: Sizes) -> Any:
        sizes, values = sizes.new_child(), {}
        require(isinstance(data, dict), "must be a record")
        try:  # as `within` would for each field, which a wide table's thousands would feel
            for name, field in self.fields.items():
                if name in data:
                    values[name] = field.read(data[name], reader, sizes)
                else:
                    require(name in self.optional, "is missing")
        except ValueError as error:
            raise _fault_in(name, error) from None
        if self.build:
            built = self.build(**values)
        else:
            renamed = {self.at.get(name, name): value for name, value in values.items()}
            built = self._class(**renamed)
        require(self.rule(built, sizes), "has parts that do not fit together")
        return built


class OneOf(Field):
    """Any of several records, told apart by the word under `key`. Without one it is `untagged`."""

    def __init__(self, key: str = "type", untagged: str | None = None, **records: Record) -> None:
        self.key, self.untagged, self.records = key, untagged, records

    def write(self, value: Any, writer: Writer, place: str) -> Any:
        tag = next((tag for tag, record in self.records.items() if record.holds(value)), None)
        if tag is None:
            return Writer.other(writer, value, place)
        return {self.key: tag} | self.records[tag].write(value, writer, place)

    def read(self, data: Any, reader: Reader, sizes: Sizes) -> Any:
        require(isinstance(data, dict), "must be a record")
        tag = data.get(self.key, self.untagged)
        require(
            type(tag) is str and tag in self.records,
            f"is a {tag!r}, which this release does not know there",
        )
        return self.records[tag].read(data, reader, sizes)


class FieldError(ValueError):
    """A fault, after the path of the field that has it."""


@contextmanager
def within(name: str) -> Iterator[None]:
    """Put a field's name before any fault that is found in it."""
    try:
        yield
    except ValueError as error:
        raise _fault_in(name, error) from None


def _fault_in(name: str, error: ValueError) -> FieldError:
    return FieldError(f"{name}.{error}" if isinstance(error, FieldError) else f"{name}: {error}")
