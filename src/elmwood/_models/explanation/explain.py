"""The public face of explanations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood._core.functions.shapley import Attribution
from elmwood._models.explanation.explainer import Explainer
from elmwood._utils.options import fixed_seed
from elmwood._utils.types import Array, Table

_SAMPLE_CELLS, _SAMPLE_EVALUATIONS, _FEWEST_ROWS = 20_000_000, 25_000, 30


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What `explain` returns. The first four attributes are named and shaped as SHAP's are.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_outputs)
        The contributions. The last axis is there for more than two classes, or several targets.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The mean output over the training rows. A row's own is this plus ``values.sum(axis=1)``.
    feature_names : list of str
        The columns.
    data : ndarray of shape (n_rows, n_columns)
        The rows, as they were read.
    output_names : list of str
        What each output is, such as "log-odds of yes".
    factors : ndarray of shape (n_rows, n_columns) or None
        For an additive model under the log link: each column's factor. An exposure's is itself.
    base_rate : float or None
        What a row's factors multiply to give its prediction.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from elmwood import ELMClassifier, explain
    >>> X, y = load_iris(return_X_y=True)
    >>> explain(ELMClassifier(random_state=0).fit(X, y), X[:5])
    <Explanation of 5 rows by 4 columns: score of 0, score of 1, score of 2>
    """

    values: Array
    base_values: Array
    feature_names: list[str]
    data: Array
    output_names: list[str]
    factors: Array | None = None
    base_rate: float | None = None
    _exposure: int | None = None  # its column

    @property
    def importances(self) -> dict[str, float]:
        """Each column's share of the squared contributions, the largest first.

        With an exposure, they are the contributions to the rate.
        """
        values = np.atleast_3d(self.values)
        if self._exposure is not None:
            exposure = self.data[:, self._exposure].astype(float)
            values = values / np.where(exposure > 0, exposure, np.inf)[:, None, None]
            values[:, self._exposure] = 0
        shares = Attribution(values, self.base_values[0]).importances()
        return {self.feature_names[k]: float(shares[k]) for k in np.argsort(-shares, kind="stable")}

    def to_shap(self) -> Any:
        """Return it as a ``shap.Explanation``, which SHAP's plots take. Needs ``pip install shap``.

        Returns
        -------
        shap.Explanation
            Cells that are not numbers are text, which its plots take for categories.
        """
        import shap

        as_cell = np.frompyfunc(lambda cell: cell if isinstance(cell, float) else str(cell), 1, 1)
        return shap.Explanation(
            self.values,
            self.base_values,
            as_cell(self.data) if self.data.dtype == object else self.data,
            feature_names=self.feature_names,
            output_names=self.output_names if self.values.ndim == 3 else None,
        )

    def __repr__(self) -> str:
        size = "{:,} rows by {:,} columns".format(*self.values.shape)
        return f"<Explanation of {size}: {', '.join(self.output_names[:5])}>"


def explain(model: Any, X: Table, *, random_state: Any = 0) -> Explanation:
    """Give each column's contribution to each row's output. They add up to it exactly.

    A regressor's are in the target's units, and a classifier's in log-odds: of the second of two
    classes or, among more, scores whose softmax is the probabilities. The additive model's are its
    own effects. The rest are Shapley (SHAP) values, by sampling. All are measured from the mean
    output over the training rows.

    Parameters
    ----------
    model : estimator
        A fitted classifier or regressor of elmwood's, or a pipeline of its estimators.
    X : data frame, array, dict or list of dicts
        The rows, as `predict` takes them. None affects another's contributions.
    random_state : int, RandomState or Generator, default=0
        Seeds the sampling.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import AdditiveELMRegressor, explain
    >>> X, y = make_friedman1(500, random_state=0)
    >>> model = AdditiveELMRegressor(random_state=0).fit(X, y)
    >>> why = explain(model, X)
    >>> np.allclose(why.base_values + why.values.sum(axis=1), model.predict(X))
    True
    >>> next(iter(why.importances))
    'x3'
    """
    explainer = Explainer(model, fixed_seed(random_state))
    return explained(explainer, *explainer.read(X))


def explained(explainer: Explainer, features: Array, data: Array) -> Explanation:
    """Return the explanation of rows that have been read."""
    found = explainer.attribution(features)
    values, base = found.values, np.tile(found.base, (len(features), 1))
    if explainer.is_flat:
        values, base = values[..., 0], base[:, 0]
    names, factors = list(explainer.names), explainer.factors(features)
    return Explanation(
        values, base, names, data, explainer.output_names, *factors, explainer.exposure
    )


def rows_to_explain(explainer: Explainer) -> int:
    """Return how many rows can be explained in a moment: none, for a very wide table."""
    count = min(1000, _SAMPLE_CELLS // (len(explainer.names) * len(explainer.output_names)))
    if explainer.is_sampled:
        count = min(count, _SAMPLE_EVALUATIONS // explainer.players.evaluations)
    return count if count >= _FEWEST_ROWS else 0
