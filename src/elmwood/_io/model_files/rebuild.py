"""From a file's records back to a model, trusting none of them."""

from collections.abc import Callable
from typing import Any

from elmwood._io.model_files.container import Contents
from elmwood._io.model_files.flatten import LEFT_OUT
from elmwood._io.model_files.registry import ESTIMATORS, MODELS, PARTS, class_of
from elmwood._io.model_files.values import BUILDERS, COLLECTIONS, SPELLED

# A few records that each refer twice to the last would stand for a tree too large to print or use.
MAX_VALUES = 10**8

# NumPy would broadcast some of these mismatches into wrong answers, and not into an error.
_SOUND: dict[str, Callable[[Any], bool]] = {
    "scaler": lambda s: (
        s.factor.ndim == 1 and (s.offset is None or s.offset.shape == s.factor.shape)
    ),
    "layer": lambda layer: layer.weights.shape == (sum(layer.counts), len(layer.scaler.factor) + 2),
    "kernel_map": lambda kernel: kernel.centres.shape[1:] == kernel.scaler.factor.shape,
    "model": lambda m: m.readout.coef.shape == (m.features.n_features, *m.readout.intercept.shape),
}


def rebuild(contents: Contents) -> Any:
    """Build each record in turn, and return the last, which is the model."""
    if contents.objects[-1]["type"] not in MODELS:
        raise ValueError("it holds no estimator")
    builder = _Builder(contents)
    for record in contents.objects:
        builder.add(record)
    return builder.objects[-1]


class _Builder:
    def __init__(self, contents: Contents) -> None:
        self.objects: list[Any] = []
        self._arrays = contents.arrays
        self._sizes: list[int] = []  # the values in each object, counting shared ones each time
        self._size = 0

    def add(self, record: dict[str, Any]) -> None:
        tag, self._size = record["type"], 1
        if tag in ESTIMATORS:
            sections = map(self._members, (record["parameters"], record["attributes"]))
            built = _estimator(class_of(tag), *sections)
        elif tag in PARTS:
            built = class_of(tag)(**self._members(record["fields"]))
            if tag in _SOUND and not _SOUND[tag](built):
                raise ValueError(f"the arrays of a {tag} do not fit together")
        elif tag in BUILDERS:
            built = BUILDERS[tag](**self._members(record["fields"]))
        else:
            raise ValueError(f"it holds a {tag!r}, which this release does not know")
        self.objects.append(built)
        self._sizes.append(self._size)

    def _members(self, members: dict[str, Any]) -> dict[str, Any]:
        decoded = {name: self._decode(value) for name, value in members.items()}
        if self._size > MAX_VALUES:
            raise ValueError(f"it stands for more than {MAX_VALUES:,} values")
        return decoded

    def _decode(self, value: Any) -> Any:
        self._size += 1
        if isinstance(value, list):
            return [self._decode(each) for each in value]
        if not isinstance(value, dict):
            return value
        [(tag, content)] = value.items()
        if tag == "object":
            self._size += _at(self._sizes, content)
            return self.objects[content]
        if tag in ("array", "scalar"):
            array = _at(self._arrays, content)
            return array if tag == "array" else array.reshape(())[()]
        if tag in SPELLED and isinstance(content, str):
            return SPELLED[tag][2](content)
        if (tag == "dict" or tag in COLLECTIONS) and isinstance(content, list):
            return COLLECTIONS.get(tag, dict)(self._decode(content))
        raise ValueError(f"it holds a {tag!r} that cannot be read")


def _at(earlier: list[Any], position: object) -> Any:
    if type(position) is not int or not 0 <= position < len(earlier):
        raise ValueError(f"it refers to the entry {position!r}, which is missing")
    return earlier[position]


def _estimator(kind: type, parameters: dict[str, Any], attributes: dict[str, Any]) -> Any:
    for name in (*parameters, *attributes):
        member = getattr(kind, name, None)  # data must not take the place of code
        if (
            name in LEFT_OUT
            or name.startswith("__")
            or callable(member)
            or type(member) is property
        ):
            raise ValueError(f"it sets {kind.__name__}.{name}, which is not data")
    estimator = kind(**parameters)  # a parameter newer than the file takes its default
    vars(estimator).update(attributes)
    return estimator
