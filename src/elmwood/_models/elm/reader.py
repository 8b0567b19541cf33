"""How an ELM reads a stream's rows: as numbers, with missing values, or as dicts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from elmwood._core.base import RidgeEstimator, stores_rows
from elmwood._core.predictor import Predictor
from elmwood._models.elm.filters import Filters, with_means
from elmwood._utils.inputs import (
    as_records,
    check_rows,
    require_finite,
    surely_finite,
    text_columns,
)
from elmwood._utils.options import is_auto
from elmwood._utils.types import Matrix, Table


class StreamReader(RidgeEstimator):
    """An estimator whose first rows may give it an encoding."""

    forgetting: Any
    hidden_layer: Any

    @property
    def _filters_rows(self) -> bool:
        return is_auto(self.forgetting) or isinstance(getattr(self, "_accumulator", None), Filters)

    def _streamed(self, X: Table, y: Table, first: bool) -> tuple[Matrix, Table]:
        """Return a batch as numbers. Dicts, and frames with text, get an encoding that learns."""
        encoding = None if first else self._predictor.encoding
        y = [y] if isinstance(X, Mapping) and np.ndim(y) == 0 else y
        is_free = first and not hasattr(self.hidden_layer, "n_features_in_")
        is_raw = is_free and (as_records(X) or (self._filters_rows and text_columns(X)))
        if encoding is None and not is_raw:
            return self._numbers(X, first), y
        # These bring Polars, which those who have only arrays should not wait for.
        from elmwood._models.table.encoder import adopt
        from elmwood._tabular.growing import learn_more, start_encoding

        learnt, rows = learn_more(encoding or start_encoding(X), X, stores_rows(self))
        if first:
            adopt(self, Predictor(encoding=learnt))
        elif learnt is not encoding:
            self._predictor = replace(self._predictor, encoding=learnt)
        return rows, y

    def _numbers(self, X: Table, first: bool) -> Matrix:
        rows = check_rows(self, X, reset=first, finite=not self._filters_rows)
        if self._filters_rows and not (isinstance(rows, np.ndarray) and surely_finite(rows)):
            known = np.where(np.isnan(rows), 0, rows) if isinstance(rows, np.ndarray) else rows
            require_finite(known, "X", "Make it a finite number, or NaN in a dense table.")
        return rows

    def _rows(self, X: Table) -> Matrix:
        if encoding := self._predictor.encoding:
            return encoding.apply(X)
        if isinstance(rows := self._numbers(X, False), np.ndarray) and self._filters_rows:
            return with_means(self._fitted().function.features, rows)
        return rows
