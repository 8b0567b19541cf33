"""The two meanings of `forgetting`: one rate at which rows fade, or a mixture of several."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from elmwood._models.online.filters import Filters, with_means
from elmwood._models.online.stream import Stream
from elmwood._models.online.warm_up import WarmUp
from elmwood._utils.inputs import (
    as_records,
    check_rows,
    require_finite,
    surely_finite,
    text_columns,
)
from elmwood._utils.options import check_choice, check_number, is_auto
from elmwood._utils.types import Matrix, Table


@dataclass(frozen=True)
class FixedMemory:
    """Rows fade at one rate, so a batch is summed all at once."""

    rate: float = 1.0

    accumulators: ClassVar[Any] = (WarmUp, Stream)  # a stream starts with the first
    is_sequential: ClassVar = False

    def needs_encoding(self, X: Table) -> bool:
        """Tell whether a stream that starts with these rows learns to encode its columns."""
        return bool(as_records(X))

    def to_learn(self, model: Any, X: Table, first: bool) -> Matrix:
        """Check rows of numbers that a model is to learn from."""
        return check_rows(model, X, reset=first)

    def to_predict(self, model: Any, X: Table) -> Matrix:
        """Check new rows, and return them as the model's function takes them."""
        return check_rows(model, X, reset=False)


class AdaptiveMemory(FixedMemory):
    """`Filters` predict each row and then learn it. They take missing values."""

    accumulators = (Filters,)
    is_sequential = True

    def needs_encoding(self, X: Table) -> bool:
        return bool(as_records(X) or text_columns(X))

    def to_learn(self, model: Any, X: Table, first: bool) -> Matrix:
        rows = check_rows(model, X, reset=first, finite=False)
        if not (isinstance(rows, np.ndarray) and surely_finite(rows)):
            known = np.where(np.isnan(rows), 0, rows) if isinstance(rows, np.ndarray) else rows
            require_finite(known, "X", "Make it a finite number, or NaN in a dense table.")
        return rows

    def to_predict(self, model: Any, X: Table) -> Matrix:
        rows, layer = self.to_learn(model, X, False), model._function.features
        return with_means(layer, rows) if isinstance(rows, np.ndarray) else rows


_FIXED, _ADAPTIVE = FixedMemory(), AdaptiveMemory()


def check_forgetting(forgetting: Any) -> FixedMemory:
    """Return the memory that the parameter asks for."""
    if isinstance(forgetting, str):
        check_choice("forgetting, if a word,", forgetting, ["auto"])
        return _ADAPTIVE
    return FixedMemory(check_number("forgetting", forgetting, above=0, at_most=1))


def memory_in_use(forgetting: Any, accumulator: object) -> FixedMemory:
    """Return the kind that a model was fitted with. Its parameter may have changed since."""
    return _ADAPTIVE if isinstance(accumulator, Filters) or is_auto(forgetting) else _FIXED
