"""How the size of a regressor's errors varies from row to row."""

from dataclasses import dataclass

import numpy as np

from elmwood._core.features.samples import MAX_DENSE_COLUMNS
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.penalty import leave_one_out_path
from elmwood._core.linalg.ridge import LeaveOneOutRows, Primal
from elmwood._core.ridge.solve import solve
from elmwood._utils.matrices import dense
from elmwood._utils.types import Array, Matrix

_PREDICTION_KNOTS = (0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1)  # quantiles
_COLUMN_KNOTS = (0.01, 0.15, 0.5, 0.85, 0.99)
_MOST_COLUMNS = 12
_LEAST_Z_SCORE = 3.3  # of a correlation
_SCREENED_CELLS = 2_000_000
_PENALTIES = 4.0 ** np.arange(8)


@dataclass(frozen=True, eq=False)
class Curve:
    """A piecewise-linear function of a column or, if there is none, of the prediction."""

    column: int | None
    knots: Array
    values: Array

    def __call__(self, X: Matrix, predicted: Array) -> Array:
        along = predicted if self.column is None else np.ravel(dense(X[:, [self.column]]))
        return np.interp(along, self.knots, self.values)


def fit_error_scale(
    X: Matrix, predicted: Array, errors: Array, weights: Array
) -> tuple[tuple[Curve, ...], Array]:
    """Return curves that sum to the logarithm of a row's scale, and these rows' held-out scales."""
    sizes, weights = abs(errors), weights / weights.mean()
    # Errors near zero are luck, and their logarithms would swamp the rest.
    least = 1e-3 * sizes.max() / len(sizes)
    target = np.log(sizes + max(np.quantile(sizes, 0.15), least))
    counting = [_counting(None, predicted, _PREDICTION_KNOTS)]
    held_out = _fit(counting, X, predicted, target, weights)[1]
    for k in _correlated_columns(X, target - held_out).tolist():
        counting.append(_counting(k, np.ravel(dense(X[:, [k]])), _COLUMN_KNOTS))
    for _ in range(3):  # one floor for all rows would flatten the curves, so it follows them
        curves, held_out = _fit(counting, X, predicted, target, weights)
        floor = np.quantile(sizes / np.exp(held_out), 0.15) * np.exp(held_out)
        target = np.log(sizes + np.maximum(floor, least))
    return curves, np.exp(held_out)


def _counting(column: int | None, values: Array, shares: tuple[float, ...]) -> Curve:
    """Return the curve that counts its own knots."""
    knots = np.unique(np.quantile(values.astype(float), shares, method="nearest"))
    return Curve(column, knots, np.arange(len(knots), dtype=float))


def _fit(
    counting: list[Curve], X: Matrix, predicted: Array, target: Array, weights: Array
) -> tuple[tuple[Curve, ...], Array]:
    """Ridge regression on the rise between each two knots."""
    ramps = np.hstack([(each(X, predicted)[:, None] - each.values).clip(0, 1) for each in counting])
    system = Primal.of(Moments.of(ramps, target[:, None], weights), True)
    rows = LeaveOneOutRows(ramps, target[:, None], weights, weights)
    solution = solve(system, _PENALTIES, lambda alphas: leave_one_out_path(system, rows, alphas))
    rises = np.split(solution.readout.coef[:, 0], np.cumsum([len(c.knots) for c in counting]))
    share = solution.readout.intercept[0] / len(counting)
    curves = tuple(
        Curve(each.column, each.knots, share + rise.cumsum() - rise)
        for each, rise in zip(counting, rises, strict=False)
    )
    return curves, solution.held_out(rows)[:, 0].clip(target.min(), target.max())


def _correlated_columns(X: Matrix, residuals: Array) -> Array:
    """Return the columns whose middle or either end goes with the residuals."""
    if X.shape[1] > MAX_DENSE_COLUMNS or not residuals.std():
        return np.zeros(0, int)
    rows = slice(max(200, _SCREENED_CELLS // X.shape[1]))
    X, residuals = dense(X[rows]), (residuals[rows] - residuals[rows].mean()) / residuals.std()
    low, middle, high = np.quantile(
        X[:256].astype(float), [0.2, 0.5, 0.8], axis=0, method="nearest"
    )
    scores = np.zeros(X.shape[1])
    for side in (low > X, middle < X, high < X, (low > X) | (high < X)):
        share = side.mean(axis=0)
        deviation = np.sqrt(len(X) * share * (1 - share) + 5)  # a few rows prove nothing
        scores = np.maximum(scores, abs(residuals @ side) / deviation)
    best = np.argsort(-scores, kind="stable")[:_MOST_COLUMNS]
    return best[scores[best] > _LEAST_Z_SCORE]
