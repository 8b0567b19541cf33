"""From a model to a flat list of plain records, in which each object stands once."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from elmwood._io.model_files.container import Contents, is_plain
from elmwood._io.model_files.migrations import FORMAT
from elmwood._io.model_files.registry import ESTIMATORS, MODELS, PARTS, tag_of
from elmwood._io.model_files.values import COLLECTIONS, SPELLED, take_apart
from elmwood._utils.types import Array

# scikit-learn's wiring for a later fit. A pipeline's `memory` is a folder of pickles.
LEFT_OUT = ("memory", "_metadata_request")


def flatten(model: Any, resumable: bool) -> Contents:
    """Return a model's records, each after those that it refers to, with the model's own last."""
    name = type(model).__name__
    if tag_of(type(model)) not in MODELS:
        raise _refusal(model, "the model")
    flattener = _Flattener(resumable)
    flattener.encode(model, name)
    return Contents(FORMAT, flattener.objects, flattener.arrays)


class _Flattener:
    def __init__(self, resumable: bool) -> None:
        self.resumable = resumable
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        # Holding each object keeps its id from passing to another.
        self._seen: dict[int, tuple[Any, dict[str, int]]] = {}

    def encode(self, value: Any, place: str) -> Any:
        """Return a value as JSON. `place` says where in the model it is, for messages."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if isinstance(value, np.generic) and is_plain(np.asarray(value).dtype):
            return {"scalar": self._reference(np.asarray(value), place)["array"]}
        if kind in (list, range):
            return [self.encode(each, place) for each in value]
        if kind in COLLECTIONS.values():
            return {kind.__name__: self.encode(list(value), place)}
        if isinstance(value, Mapping):
            return {"dict": self.encode([list(pair) for pair in value.items()], place)}
        for tag, (spelled_kind, spell, _) in SPELLED.items():
            if isinstance(value, spelled_kind):
                return {tag: spell(value)}
        return self._reference(value, place)

    def _reference(self, value: Any, place: str) -> dict[str, int]:
        if id(value) not in self._seen:
            # A pandas or Polars column, given as a parameter, stands for its values.
            is_array = hasattr(type(value), "__array__")
            plain = np.asarray(value) if is_array else value
            if is_array and is_plain(plain.dtype):
                self.arrays.append(plain)
                reference = {"array": len(self.arrays) - 1}
            else:
                self.objects.append(self._record(plain, place))
                reference = {"object": len(self.objects) - 1}
            self._seen[id(value)] = value, reference
        return self._seen[id(value)][1]

    def _record(self, value: Any, place: str) -> dict[str, Any]:
        tag = tag_of(type(value))
        if tag in ESTIMATORS:
            sections = self._estimator_sections(value)
        elif tag in PARTS:
            names = [field.name for field in dataclasses.fields(value) if field.init]
            sections = {"fields": {name: getattr(value, name) for name in names}}
        elif apart := take_apart(value):
            tag, sections = apart[0], {"fields": apart[1]}
        else:
            raise _refusal(value, place)
        record: dict[str, Any] = {"type": tag}
        for section, members in sections.items():
            record[section] = {n: self.encode(v, f"{place}.{n}") for n, v in members.items()}
        return record

    def _estimator_sections(self, estimator: Any) -> dict[str, dict[str, Any]]:
        kind = type(estimator)  # a FrozenEstimator answers for the estimator inside it
        fitted = "n_features_in_" in vars(estimator)
        if fitted and not self.resumable and hasattr(kind, "_without_training_state"):
            estimator = estimator._without_training_state()
        parameters = estimator.get_params(deep=False)
        state = {
            name: value
            for name, value in vars(estimator).items()
            if name not in LEFT_OUT and not isinstance(getattr(kind, name, None), cached_property)
        }
        return {
            "parameters": {name: state[name] for name in state if name in parameters},
            "attributes": {name: state[name] for name in state if name not in parameters},
        }


def _refusal(value: Any, place: str) -> TypeError:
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
    return TypeError(f"Cannot save: {place} is {what}, and {reason}. To keep it, use pickle.")
