"""The base of estimators that take raw columns, and know their own held-out errors."""

import warnings
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from elmwood._core.calibration.coding import CodedRows
from elmwood._core.calibration.thresholds import Threshold, ThresholdRule
from elmwood._core.estimator.base import CrossValidated
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.lazily import AnswersLazily
from elmwood._core.estimator.targets import Classifier, IntervalRegressor, with_intervals
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.validation.held_out import HeldOut
from elmwood._core.validation.uncertainty import blocks_of, standard_error
from elmwood._models.table.cells import covers_its_cells
from elmwood._models.table.large import fit_if_large
from elmwood._models.table.notebook import ShowsSummary
from elmwood._models.table.outlying_targets import outlying_targets, set_aside_message
from elmwood._models.table.raw_columns import Encoded, ReadsRawColumns
from elmwood._report.wording import loss_lines, pair_lines, threshold_lines
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.frames import as_frame
from elmwood._tabular.readable import Readable, readable_features
from elmwood._utils.lazy import is_dask
from elmwood._utils.options import check_flag
from elmwood._utils.text import as_text
from elmwood._utils.types import Array, Table


def threshold_of(model: Any) -> float | None:
    """Return the probability from which the positive class is predicted, if there is one."""
    if threshold := model._fitted().threshold:
        return threshold.level
    return 0.5 if len(model.classes_) == 2 else None


def threshold_report(model: Any, threshold: Threshold | None) -> dict[str, Any]:
    """Return a threshold as reports give it."""
    if threshold is None:
        return {}
    positive = str(model.classes_.tolist()[threshold.positive])
    return {"threshold": {"level": threshold.level, "positive": positive}}


class RawEstimator(ShowsSummary, AnswersLazily, ReadsRawColumns, CrossValidated):
    """A table's detailed encoding, then a function of its features."""

    feature_importances_: Array
    _error_attribute: str  # the public name of the held-out error

    def fit(self, X: Table, y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : data frame, array, Dask table or list of dicts, of shape (n_rows, n_columns)
            Numbers, categories, dates, text and missing values. A large Dask table stays where it
            lies, unless there are `groups` or a `cv`.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Class labels of any type, or numbers. Several numeric targets are first scaled alike.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as a patient's, are held out together.

        Returns
        -------
        self
        """
        may_stay = is_dask(X) and y is not None and self.cv is None and groups is None
        if not (may_stay and fit_if_large(self, X, y, sample_weight)):
            self._fit(X, y, sample_weight, groups)  # type: ignore[attr-defined]
        return self

    def summary(self) -> str:
        """Describe what was chosen.

        Returns
        -------
        str
            A few lines: the parts that were kept, the main columns and the held-out error.
        """
        encoding, shares = self._fitted().encoding, self.feature_importances_
        names = encoding.names if encoding else self.feature_names_in_
        main = ", ".join(
            f"{names[k]} {shares[k]:.0%}" for k in np.argsort(-shares)[:5] if shares[k]
        )
        error = getattr(self, self._error_attribute)
        name, form, rough = (
            ("error", ".2%", ".2%") if is_classifier(self) else ("RMSE", ".4g", ".2g")
        )
        shown = f"{name}: {error:{form}}"
        if hasattr(self, "standard_error_"):  # which earlier files lack
            shown += f" ± {self.standard_error_:{rough}}, for {self.estimated_for_}"
        lines = self._choices(encoding)
        lines += threshold_lines(threshold_report(self, self._predictor.threshold))
        return as_text([*lines, f"Main columns: {main}", f"Held-out {shown}"])

    def _validated(self, problem: Problem, y: Array, groups: Table) -> Problem:
        recur = covers_its_cells(problem.X, self._predictor.encoding)
        problem = replace(problem, copies_recur=recur)
        if problem.whole:
            return replace(problem, whole=problem.whole.scaled(weights=1 / self._weight_unit))
        return super()._validated(problem, y, groups)

    def _require_possible(self, y: Array, weights: Array | None) -> None:
        """Refuse, by its row, a number that the model cannot take as a target."""

    def _blank_row(self, X: Table) -> Table:
        if (encoding := self._fitted().encoding) is None:
            return super()._blank_row(X)
        encoding.places_in(as_frame(super()._blank_row(X)))
        return Encoded(np.zeros((1, len(encoding.sources))), encoding)

    def _keep_function(self, fit: Fit, output: Any, threshold: Threshold | None = None) -> HeldOut:
        """Return the rows that its error is to be measured on."""
        scored = fit.scored or fit.held_out
        assert scored is not None
        self._predictor = replace(
            self._predictor, function=fit.model, output=output, threshold=threshold
        )
        if not fit.model.is_centred:
            self._keep_mean(scored.outputs, scored.weights)
        return scored

    def _mean_loss(self, problem: Problem, scored: HeldOut, losses: Array) -> tuple[float, float]:
        """Return the mean of some rows' losses and its standard error, and note whom it is for."""
        places, weights, clusters = scored.with_copies()
        self.estimated_for_ = "new rows like these"
        if folds := problem.folds:
            rows = scored.indices[places]
            clusters = blocks_of(rows) if folds.groups is None else folds.groups[rows]
            self.estimated_for_ = folds.meaning
        losses = losses[places]
        return float(np.average(losses, weights=weights)), standard_error(losses, weights, clusters)

    def _give_up_encoding(self) -> None:
        sources = self._predictor.encoding.sources  # a column's first feature takes its importance
        is_first = np.diff(sources, prepend=-1) > 0
        self.feature_importances_ = self.feature_importances_[sources] * is_first
        super()._give_up_encoding()

    def _choices(self, encoding: Encoding | None) -> list[str]:
        first, *others = self._function.describe()  # type: ignore[attr-defined]
        facts = self._facts(encoding)
        title = f"{type(self).__name__}: {first}"
        return [title, *others, *loss_lines(facts), *pair_lines(facts, None)]

    def _facts(self, encoding: Encoding | None) -> dict[str, Any]:
        """Return what a report says of this model: its pairs, and any loss and exposure."""
        raise NotImplementedError

    def _readable(self, encoding: Encoding | None) -> list[Readable]:
        if encoding is None:
            return [Readable(str(name)) for name in self.feature_names_in_]
        return readable_features(encoding)


@estimator
class RawClassifier(RawEstimator, Classifier):
    """Its function's outputs are log-odds."""

    _: KW_ONLY
    class_weight: Any = None
    threshold: Any = None
    pos_label: Any = None

    _multilabel = False

    threshold_ = property(threshold_of)

    def predict(self, X: Table) -> Array:
        """Predict the class of each row: the likeliest, unless there is a `threshold`.

        Parameters
        ----------
        X : data frame, array, dict or list of dicts
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels as they were given to `fit`.
        """
        return self._respond(X, lambda model, X: model._labels(model._outputs(X)))

    def _labels(self, outputs: Array) -> Array:
        coding, threshold = self._predictor.output, self._predictor.threshold
        if threshold is None:
            return coding.labels(outputs)
        return coding.classes[threshold.choose(coding.probabilities(outputs))]

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        assert fit.held_out is not None
        assert isinstance(problem.Y, CodedRows)
        held_out, threshold = fit.held_out, None
        truth = problem.Y.codes[held_out.indices]
        if rule := ThresholdRule.check(self.threshold, self.pos_label, output.classes):
            weights = problem.without_class_weights(held_out).weights
            threshold = rule.fitted(output.probabilities(held_out.outputs), truth, weights)
        scored = self._keep_function(fit, output, threshold)
        wrong = self._labels(scored.outputs) != output.classes[problem.Y.codes[scored.indices]]
        error, spread = self._mean_loss(problem, scored, 1.0 * wrong)
        setattr(self, self._error_attribute, error)
        self.standard_error_ = max(spread, 1 / (scored.count + 2))  # no errors are no proof of none


@estimator
class RawRegressor(RawEstimator, IntervalRegressor):
    """Its intervals come from its held-out errors."""

    _: KW_ONLY
    keep_outliers: bool = False

    def _to_fit(self, X: Any, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        is_kept = check_flag("keep_outliers", self.keep_outliers)
        if is_kept or not len(rows := outlying_targets(X, y, weights)):
            return y, weights
        warnings.warn(set_aside_message(y, rows, f"row {rows[0]} (counting from 0)"), stacklevel=5)
        y, weights = y.astype(float), np.ones(len(y)) if weights is None else weights.copy()
        y[rows], weights[rows] = np.median(y, axis=0), 0
        return y, weights

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        scored = self._keep_function(fit, with_intervals(output, problem, fit))
        residuals = abs(scored.outputs - problem.Y[scored.indices])
        size = float(residuals.max()) or 1.0  # so that no square overflows
        mean, spread = self._mean_loss(problem, scored, np.square(residuals / size).mean(axis=1))
        setattr(self, self._error_attribute, size * mean**0.5)
        self.standard_error_ = size * spread / (2 * mean**0.5 or 1)
