"""The extreme learning machine that learns to order rows."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from elmwood._core.backends.dask import in_memory
from elmwood._core.estimator.base import training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Numbers
from elmwood._models.variants.base import LayerVariant
from elmwood._models.variants.concordance import concordance
from elmwood._models.variants.ranking import fit_ranking
from elmwood._utils.inputs import as_targets, check_numeric_targets, check_rows, find_missing
from elmwood._utils.labels import factorise_labels
from elmwood._utils.options import make_rng
from elmwood._utils.types import Array, Table


@estimator
class ELMRanker(LayerVariant):
    """An ELM that learns which of two rows in a query should come first, and by how much.

    It minimises ``Σ ((f(xᵢ) − f(xⱼ)) − (yᵢ − yⱼ))² + α‖β‖²`` over every pair of rows that share a
    query. No pair is formed, so the time is linear in the rows. Only differences within a query
    count: adding a constant to one query's `y` changes nothing.

    Parameters
    ----------
    {n_neurons, activation, init, scaling, width, hidden_layer}
    alpha : float, list of floats or "auto", default="auto"
        The penalty α. Among several, or with "auto", the least error on the pairs of a row that
        was left out wins.
    {store_rows, n_jobs, verbose, random_state}

    Attributes
    ----------
    {hidden_layer_, alpha_, alphas_, loo_errors_, coef_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import ELMRanker
    >>> X, merit = make_friedman1(600, n_features=5, random_state=0)
    >>> qid = np.arange(600) // 10
    >>> y = merit + 100 * qid  # each query has its own level
    >>> model = ELMRanker(random_state=0).fit(X[:400], y[:400], qid=qid[:400])
    >>> model.score(X[400:], y[400:], qid=qid[400:]) > 0.95
    True
    """

    n_neurons: int | str = "auto"
    _: KW_ONLY
    hidden_layer: Any = None

    # A pipeline that routes metadata offers every `score` a weight of None, which must be known.
    __metadata_request__score: ClassVar = {"sample_weight": None}

    @training
    def fit(self, X: Table, y: Table, qid: Table = None) -> Self:
        """Learn from the differences in relevance within each query.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, none missing.
        y : array-like of shape (n_rows,)
            Each row's relevance: the higher, the earlier it should come.
        qid : array-like of shape (n_rows,), optional
            Each row's query, as numbers or text, in any order. By default all rows are one query.

        Returns
        -------
        self
        """
        X = check_rows(self, X, reset=True)
        y, queries = _check_relevance(y, X.shape[0]), _check_queries(qid, X.shape[0])
        if queries.max() + 1 == len(queries):
            raise ValueError(
                "Every query has one sample, so there is no pair to learn from. Give rows that "
                "compete with each other the same qid."
            )
        problem = self._problem(X, y[:, None], None)
        layer = self._draw_layer(problem)
        fit = fit_ranking(layer, problem, queries, make_rng(self.random_state))
        self._keep(problem, fit, Numbers(flat=True))
        self._keep_profile(X, None, None)
        return self

    def predict(self, X: Table) -> Array:
        """Score each row. Within a query, a higher score should come earlier.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
            Differences are in the units of `y`; the level means nothing.
        """
        return self._answer(X, Numbers.predict)

    def score(self, X: Table, y: Table, qid: Table = None) -> float:
        """Return the share of pairs that are put in the right order.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows to order.
        y : array-like of shape (n_rows,)
            Each row's relevance: the higher, the earlier it should come.
        qid : array-like of shape (n_rows,), optional
            Each row's query, as numbers or text, in any order. By default all rows are one query.

        Returns
        -------
        float
            Among pairs of one query and unequal `y`: 1 is perfect, and 0.5 is chance.
        """
        X, y, qid = in_memory(X=X, y=y, qid=qid).values()
        scores = self.predict(X)
        n_rows = len(scores)
        return concordance(_check_relevance(y, n_rows), scores, _check_queries(qid, n_rows))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _check_relevance(y: Table, n_rows: int) -> Array:
    values = check_numeric_targets(as_targets(y, n_rows, one_column=True), n_rows)
    if values.ndim != 1:
        raise ValueError(f"y must hold one relevance for each row; got the shape {values.shape}.")
    return values


def _check_queries(qid: Table, n_rows: int) -> Array:
    """Return each row's query, numbered from 0."""
    if qid is None:
        return np.zeros(n_rows, np.intp)
    if np.shape(qid) != (n_rows,):
        raise ValueError(
            f"qid must name the query of each of the {n_rows:,} rows; got the shape "
            f"{np.shape(qid)}. For group sizes, pass np.repeat(np.arange(len(sizes)), sizes)."
        )
    names = as_targets(qid, n_rows)
    if (missing := find_missing(names)).any():
        raise ValueError(f"qid is None or NaN at row {missing.argmax()}. Drop rows with no query.")
    try:
        return factorise_labels(names)[1]
    except (TypeError, ValueError):
        raise ValueError("qid mixes kinds of value. Make all text, or all numbers.") from None
