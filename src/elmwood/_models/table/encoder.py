"""Text, dates and gaps to numbers, as a transformer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from elmwood._core.base import Estimator, training
from elmwood._tabular.encoding import Encoding, learn_encoding
from elmwood._utils.types import Array, Table


def adopt_encoding(estimator: Any, encoding: Encoding) -> None:
    """Store an encoding in an estimator, with the number and names of its columns."""
    estimator._encoding, estimator.n_features_in_ = encoding, len(encoding.columns)
    vars(estimator).pop("feature_names_in_", None)
    if encoding.named:
        estimator.feature_names_in_ = np.array(encoding.names, dtype=object)


class TableEncoder(TransformerMixin, Estimator):
    """Turn a table of numbers, categories, dates, text and gaps into a numeric matrix.

    Numbers pass through unscaled, and a gap takes the median. Categories become indicators, or a
    short code where there are many; dates become a trend and cycles; free text becomes a few
    topics. Identifiers and empty columns are dropped. The target is never used.

    Parameters
    ----------
    categorical : list of str or int, optional
        The names or positions of columns that are categories whatever they look like.

    Attributes
    ----------
    descriptions_ : dict
        For each column, a line that says how it is read.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> import polars as pl
    >>> from elmwood import TableEncoder
    >>> table = pl.DataFrame({"age": [30, None, 50], "town": ["Ayr", "Ely", "Rye"]})
    >>> encoder = TableEncoder().fit(table)
    >>> encoder.get_feature_names_out().tolist()
    ['age', 'age_missing', 'town=ayr', 'town=ely', 'town=rye']
    >>> encoder.transform(pl.DataFrame({"town": ["ELY"], "age": [None]}))
    array([[40.,  1.,  0.,  1.,  0.]])
    """

    _encoding: Encoding

    def __init__(self, categorical: Sequence[str | int] | None = None) -> None:
        self.categorical = categorical

    @training
    def fit(self, X: Table, y: Table = None) -> Self:
        """Work out what each column holds.

        Parameters
        ----------
        X : data frame, array or list of rows, of shape (n_rows, n_columns)
            Values of any type, with gaps but without infinity.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        self
        """
        adopt_encoding(self, learn_encoding(X, self.categorical))
        return self

    def transform(self, X: Table) -> Array:
        """Return the features of each row, warning of categories that `fit` did not see.

        Parameters
        ----------
        X : data frame, array or list of rows
            Named columns may come in any order, and among others.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            Finite float64.
        """
        self._require_fit()
        features = self._encoding.apply(X)
        shared = isinstance(X, np.ndarray) and np.may_share_memory(features, X)
        return features.copy() if shared else features  # a later step may work in place

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the features.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names for the columns, if `fit` saw none.

        Returns
        -------
        ndarray of str
        """
        self._require_fit()
        encoding = self._encoding
        if input_features is not None:
            names = tuple(map(str, input_features))
            if encoding.named and names != encoding.names:
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(names) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of columns, "
                    f"{self.n_features_in_}; got {len(names)}."
                )
            pairs = zip(encoding.columns, names, strict=True)
            encoding = replace(encoding, columns=tuple(replace(c, name=n) for c, n in pairs))
        return np.array(encoding.feature_names, dtype=object)

    @property
    def descriptions_(self) -> dict[str, str]:
        """For each column, a line that says how it is read."""
        self._require_fit()
        return self._encoding.describe()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags
