"""Text, dates and missing values to numbers, as a transformer."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from types import NoneType
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from elmwood._core.estimator.base import Estimator, training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._tabular.encoding import learn_encoding
from elmwood._tabular.growing import streamed
from elmwood._tabular.profiles import profile_of_table
from elmwood._utils.lazy import collected
from elmwood._utils.types import Array, Table


def adopt(model: Any, predictor: Predictor) -> None:
    """Store a predictor that has an encoding, with the number and names of its columns."""
    model._predictor, model.n_features_in_ = predictor, len(predictor.encoding.columns)
    vars(model).pop("feature_names_in_", None)
    if predictor.encoding.schema.has_header:
        model.feature_names_in_ = np.array(predictor.encoding.names, dtype=object)


@estimator
class TableEncoder(TransformerMixin, Estimator):
    """Turn a table of numbers, categories, dates, text and missing values into a numeric matrix.

    Numbers pass through unscaled, and a missing value takes the median. Categories become
    indicators, or a short code where there are many; dates become a trend and cycles; free text
    becomes a few topics. Identifiers and empty columns are dropped. The target is never used.

    Parameters
    ----------
    categorical : list of str or int, optional
        The names or positions of columns that are categories whatever they look like.
    store_rows : bool, default=False
        True keeps every category. By default, in a column of more than 10, those that one row alone
        has count as unseen, and their names are not kept.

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

    categorical: Sequence[str | int] | None = None
    _: KW_ONLY
    store_rows: bool = False

    _function_kind, _may_encode = NoneType, True

    @training
    def fit(self, X: Table, y: Table = None) -> Self:
        """Work out what each column holds.

        Parameters
        ----------
        X : data frame, array or list of rows, of shape (n_rows, n_columns)
            Values of any type, which may be missing but not infinite.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        self
        """
        X = collected(X)
        encoding = learn_encoding(X, self.categorical, store_rows=self._stores_rows)
        adopt(self, Predictor(encoding=encoding, profile=profile_of_table(encoding, X, None)))
        return self

    @training
    def partial_fit(self, X: Table, y: Table = None) -> Self:
        """Learn from a stream, whose first rows fix the columns and the number of features.

        Categories are learnt as they come, and a missing number takes the mean so far. After `fit`
        the encoding stays as it is.

        Parameters
        ----------
        X : dict, list of dicts, data frame or array
            One row or more. A key that a dict lacks is a missing value.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        self

        Examples
        --------
        >>> from elmwood import TableEncoder
        >>> encoder = TableEncoder().partial_fit({"age": 30}).partial_fit({"age": 50})
        >>> encoder.transform({"age": None})
        array([[40.,  1.]])
        """
        known = self._predictor.encoding if hasattr(self, "_predictor") else None
        encoding = streamed(known, collected(X), self.categorical, self._stores_rows)[0]
        adopt(self, Predictor(encoding=encoding))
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
        features = self._fitted().encoding.apply(X)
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
        encoding = self._fitted().encoding
        if input_features is not None:
            names = tuple(map(str, input_features))
            if encoding.schema.has_header and names != encoding.names:
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(names) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of columns, "
                    f"{self.n_features_in_}; got {len(names)}."
                )
            encoding = encoding.renamed(names)
        return np.array(encoding.feature_names, dtype=object)

    @property
    def descriptions_(self) -> dict[str, str]:
        """For each column, a line that says how it is read."""
        return self._fitted().encoding.describe()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags
