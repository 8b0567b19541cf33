"""Taking a table's raw columns, as an estimator's input."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._models.table.encoder import adopt
from elmwood._tabular.encoders import OnUnseen
from elmwood._tabular.encoding import Encoding, ignore_unseen, learn_encoding
from elmwood._tabular.frames import as_frame, collected
from elmwood._utils.inputs import surely_finite
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array, Matrix, Table


class ReadsRawColumns(Estimator):
    """An estimator that learns its own encoding of text, dates and missing values."""

    _may_encode = True
    _detailed = True  # as `learn_encoding` takes it

    def _learn_rows(self, X: Table, sample_weight: Table = None) -> Matrix:
        X = _densified(collected(X))
        how = {
            "detailed": self._detailed,
            "store_rows": self._stores_rows,
            "weights": sample_weight,
        }
        adopt(self, Predictor(encoding=learn_encoding(X, **how)))
        return self._encoded(X, ignore_unseen)

    def _encoded(self, X: Table, on_unseen: OnUnseen | None = None) -> Array:
        # Pixels and float32 would grow up to eightfold as float64, so they are left as they are.
        encoding = self._predictor.encoding
        if isinstance(X, np.ndarray) and X.dtype in (np.float32, np.uint8):
            encoding.apply(X[:1])  # checks the shape
            if encoding.feature_names == encoding.names and surely_finite(X):
                return np.asarray(X)
        return encoding.apply(X, on_unseen)

    def _rows(self, X: Table) -> Matrix:
        return self._encoded(_densified(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def input_for(estimator: Any, features: Array, encoding: Encoding) -> Table:
    """Return an encoding's features to learn from, with names and origin if those are read."""
    if not isinstance(estimator, ReadsRawColumns):
        return features
    return replace(as_frame(features), names=encoding.feature_names, origin=encoding)


def _densified(X: Table) -> Table:
    if not sparse.issparse(X):
        return X
    remedy = "Use ELMClassifier or ELMRegressor, which keep sparse input sparse."
    require_memory(24.0 * X.shape[0] * X.shape[1], "Making this sparse matrix dense", remedy)
    return X.toarray()
