"""Taking a table's raw columns, as an estimator's input."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._models.table.encoder import adopt
from elmwood._tabular.encoders import OnUnseen
from elmwood._tabular.encoding import Encoding, ignore_unseen, learn_encoding
from elmwood._tabular.profiles import profile_of_table
from elmwood._utils.inputs import check_rows, surely_finite
from elmwood._utils.lazy import collected
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array, Matrix, Table


@dataclass(frozen=True, eq=False)
class Encoded:
    """A table whose encoding has been learnt and applied already."""

    features: Array
    encoding: Encoding
    is_pandas: bool = False  # whether it was pandas' frame, or Dask's


class ReadsRawColumns(Estimator):
    """An estimator that learns its own encoding of text, dates and missing values."""

    _may_encode = True
    _detailed = True  # as `learn_encoding` takes it

    def _learn_rows(self, X: Table, sample_weight: Table = None) -> Matrix:
        if isinstance(X, Encoded):
            adopt(self, Predictor(encoding=X.encoding))
            return X.features
        X = _densified(collected(X))
        encoding = learn_encoding(
            X,
            detailed=self._detailed,
            store_rows=self._stores_rows,
            weights=sample_weight,
            exposure=getattr(self, "exposure", None),
        )
        adopt(self, Predictor(encoding=encoding))
        features = self._encoded(X, ignore_unseen)
        profile = profile_of_table(encoding, X, sample_weight)
        self._predictor = replace(self._predictor, profile=profile)
        return features

    def _encoded(self, X: Table, on_unseen: OnUnseen | None = None) -> Array:
        # Pixels and float32 would grow up to eightfold as float64, so they are left as they are.
        encoding = self._predictor.encoding
        if isinstance(X, np.ndarray) and X.dtype in (np.float32, np.uint8):
            encoding.apply(X[:1])  # checks the shape
            is_plain = encoding.feature_names == encoding.names and not encoding.roles.any()
            if is_plain and surely_finite(X):
                return np.asarray(X)
        return encoding.apply(X, on_unseen)

    def _rows(self, X: Table) -> Matrix:
        if isinstance(X, Encoded):
            return X.features
        if self._predictor.encoding:
            return self._encoded(_densified(X))
        if isinstance(X, np.ndarray) and X.shape[1:] == (self.n_features_in_,) and surely_finite(X):
            return X  # which needs no names
        return check_rows(self, X, reset=False)

    def _give_up_encoding(self) -> None:
        """Take features from now on, since the model around this one holds the encoding."""
        encoding = self._predictor.encoding
        self._predictor = replace(self._predictor, encoding=None, profile=None)
        self.feature_names_in_ = np.array(encoding.feature_names, dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@contextmanager
def encoded_for(estimator: Any, features: Array, encoding: Encoding) -> Iterator[Table]:
    """Yield what to fit any estimator on, so that it then takes this encoding's features."""
    if isinstance(estimator, ReadsRawColumns):
        yield Encoded(features, encoding)
        estimator._give_up_encoding()
    else:
        yield features


def _densified(X: Table) -> Table:
    if not sparse.issparse(X):
        return X
    remedy = "Use ELMClassifier or ELMRegressor, which keep sparse input sparse."
    require_memory(24.0 * X.shape[0] * X.shape[1], "Making this sparse matrix dense", remedy)
    return X.toarray()
