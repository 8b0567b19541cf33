"""An estimator together with the way its table was read: what the command saves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_outlier_detector
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from elmwood._core.calibration.intervals import Conformal, Intervals
from elmwood._core.calibration.thresholds import Threshold, ThresholdRule
from elmwood._core.estimator.base import Estimator, training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Numbers, Predictor
from elmwood._core.estimator.stages import inner_estimator
from elmwood._core.validation.profile import Profile
from elmwood._models.table.notebook import ShowsSummary
from elmwood._models.table.raw import RawEstimator, threshold_of
from elmwood._models.table.raw_columns import encoded_for
from elmwood._report.wording import column_lines, estimate_lines, model_lines, task_lines
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.encoding import Encoding, Learning, exposure_among, ignore_unseen
from elmwood._tabular.labels import positions_of, spellings_of
from elmwood._tabular.profiles import profile_of_values
from elmwood._tabular.schema import ColumnType, Schema
from elmwood._tabular.table import read_frame
from elmwood._utils.labels import check_labels
from elmwood._utils.text import as_text
from elmwood._utils.types import Array, Table


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda model: hasattr(model.estimator, method)


@estimator
class TableModel(ShowsSummary, Estimator):
    """An estimator on raw columns, from a pandas or Polars frame, which are matched by name.

    It is a classifier, a regressor, an outlier detector or a transformer as its `estimator` is.

    Parameters
    ----------
    estimator : estimator
        What learns from the encoded columns.
    schema : Schema
        The columns to learn from, and how the cells of each become values.
    categorical : tuple of str
        The columns that are categories whatever they look like.
    {threshold, pos_label}

    Attributes
    ----------
    model : estimator
        The fitted copy of `estimator`, which takes `features`.
    report : dict
        What the command found: numbers, strings, None, tuples and dicts. `fit` empties it.
    target_, weight_ : ColumnType or None
        The file's columns that the command learnt from, and weighted the rows by. Like `schema`,
        they are for elmwood's own use.
    {threshold_, n_features_in_, feature_names_in_}
    """

    estimator: Any
    schema: Schema
    categorical: Sequence[str] = ()
    threshold: Any = None
    pos_label: Any = None

    _function_kind, _may_encode = BaseEstimator, True

    model = property(inner_estimator)
    threshold_ = property(threshold_of)

    @classmethod
    def _around(cls, fitted: Any, encoding: Encoding, *findings: Any) -> Self:
        """Return the model of an estimator that was fitted to this encoding's features."""
        names = tuple(each.name for each in encoding.columns if isinstance(each, CategoryColumn))
        return cls(clone(fitted), encoding.schema, names)._hold(fitted, encoding, *findings)

    @training
    def fit(self, X: Table, y: Table = None, sample_weight: Table = None) -> Self:
        """Learn the encoding and a copy of the estimator afresh, from a frame and its targets."""
        values = read_frame(X, self.schema)
        stores_rows = isinstance(self.estimator, Estimator) and self.estimator._stores_rows
        exposure = exposure_among(getattr(self.estimator, "exposure", None), values.columns)
        is_detailed = isinstance(self.estimator, RawEstimator)
        how = Learning(is_detailed, stores_rows, sample_weight, exposure=exposure)
        encoding = Encoding.learn(self.schema, values, self.categorical, how)
        used = (values[c.name] for c in encoding.schema.columns)
        features = encoding.encode(used, len(values), ignore_unseen)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        with encoded_for(fitted := clone(self.estimator), features, encoding) as rows:
            fitted.fit(rows, y, **weights)
        profile = profile_of_values(encoding, values, sample_weight)
        self._hold(fitted, encoding, {})._profiled(profile)
        if self.threshold is None:
            return self
        rule = ThresholdRule.check(self.threshold, self.pos_label, self.classes_)
        if rule is None or not isinstance(rule.wanted, float):
            raise ValueError("Here threshold must be a number. AutoELMClassifier can choose one.")
        return self._deciding_by(Threshold(rule.wanted, rule.positive))

    @property
    def task(self) -> str:
        """One of "classification", "regression", "novelty" and "embedding"."""
        if is_outlier_detector(self):
            return "novelty"
        if is_classifier(self):
            return "classification"
        return "regression" if hasattr(self, "predict") else "embedding"

    @property
    def classes_(self) -> Array:
        """The class labels: numbers where each was spelled as a whole one, and otherwise text."""
        return self.model.classes_

    def features(self, X: Table) -> Array:
        """Return the numbers that `model` takes for each row."""
        return self._fitted().encoding.apply(X)

    @available_if(_inner_has("predict"))
    def predict(self, X: Table) -> Array:
        """Predict the class or the number of each row."""
        if threshold := self._fitted().threshold:
            return self.classes_[threshold.choose(self.predict_proba(X))]
        return self.model.predict(self.features(X))

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Table) -> Array:
        """Estimate the probability of each of `classes_`."""
        return self.model.predict_proba(self.features(X))

    @available_if(_inner_has("score_samples"))
    def score_samples(self, X: Table) -> Array:
        """Say how usual each row is. The lower, the stranger."""
        return self.model.score_samples(self.features(X))

    @available_if(_inner_has("score_samples"))
    def decision_function(self, X: Table) -> Array:
        """Do the same, on a scale where strange rows are below 0."""
        return self.model.decision_function(self.features(X))

    @available_if(_inner_has("transform"))
    def transform(self, X: Table) -> Array:
        """Place each row in the embedding."""
        return self.model.transform(self.features(X))

    @available_if(_inner_has("transform"))
    def fit_transform(self, X: Table, y: Table = None) -> Array:
        """Learn the embedding afresh, and place its rows."""
        return self.fit(X, y).transform(X)

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Array:
        """Return a lower and an upper column, between which that share of the targets should be."""
        return self._interval(self.features(X), coverage)

    def predict_quantiles(self, X: Table, quantiles: Any) -> Array:
        """Return a column for each level: the value below which that share of targets should be."""
        return self._quantiles(self.features(X), quantiles)

    @available_if(_inner_has("tables"))
    def tables(self) -> dict[str, Any]:
        """Return an additive model's terms, each as a Polars frame."""
        return self.model._tables(self._fitted().encoding)

    @available_if(_inner_has("score"))
    def score(self, X: Table, y: Table, sample_weight: Table = None) -> float:
        """Return the accuracy or R². Labels count as the command reads them: True is "true"."""
        from sklearn.metrics import accuracy_score, r2_score  # slow to import

        predicted = self.predict(X)
        if not is_classifier(self):
            return r2_score(y, predicted, sample_weight=sample_weight)
        classes, codes = spellings_of(self.classes_), check_labels(y, len(predicted), at_least=1)
        truth = np.take(positions_of(spellings_of(codes.classes), classes), codes.codes)
        chosen = np.searchsorted(self.classes_, predicted)
        return accuracy_score(truth, chosen, sample_weight=sample_weight)

    def summary(self) -> str:
        """Describe the columns, the model and what is known of its error."""
        encoding, inner, report = self._fitted().encoding, self.model, self.report
        chosen = ["", *inner._choices(encoding)] if hasattr(inner, "_choices") else []
        if report:
            lines = [*task_lines(report), *column_lines(report, True), *model_lines(report)]
        else:
            report = {
                "columns": encoding.describe(),
                "importances": own_importances(inner, encoding),
            }
            lines = [f"Task: {self.task}, by {type(inner).__name__}.", *column_lines(report, True)]
        return as_text([*lines, *chosen, *estimate_lines(report)])

    def _hold(
        self,
        fitted: Any,
        encoding: Encoding,
        report: dict[str, Any],
        target: ColumnType | None = None,
        weight: ColumnType | None = None,
        intervals: Intervals | Conformal | None = None,
    ) -> Self:
        output = intervals and Numbers(True, intervals)
        self._predictor = Predictor(None, output, encoding, inner=fitted)
        self.report, self.target_, self.weight_ = report, target, weight
        self.feature_names_in_ = np.array([c.name for c in encoding.schema.columns], dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)
        return self

    def _profiled(self, profile: Profile | None) -> Self:
        """Keep the profile of the raw columns, in place of the estimator's of their features."""
        self._predictor = replace(self._predictor, profile=profile)
        if isinstance(inner := self.model, Estimator):
            inner._predictor = replace(inner._predictor, profile=None)
        return self

    def _deciding_by(self, threshold: Threshold | None) -> Self:
        if threshold:
            self._predictor = replace(self._predictor, threshold=threshold)
            self.threshold = threshold.level
            self.pos_label = self.classes_.tolist()[threshold.positive]
        return self

    def _interval(self, features: Array, coverage: float) -> Array:
        if (output := self._predictor.output) is not None:
            return output.intervals.around(features, self.model.predict(features), coverage)
        return self._with_intervals().predict_interval(features, coverage=coverage)

    def _quantiles(self, features: Array, quantiles: Any) -> Array:
        if (output := self._predictor.output) is not None:
            table = output.intervals.tabulated()
            return table.quantiles(features, self.model.predict(features), quantiles)
        return self._with_intervals().predict_quantiles(features, quantiles)

    def _exposures(self, X: Table) -> Array | None:
        has_one = getattr(self.model, "exposure", None) is not None
        return self.model._exposures(self.features(X)) if has_one else None

    def _with_intervals(self) -> Any:
        if not hasattr(self.model, "predict_interval"):
            raise AttributeError(
                f"This {self.task} model has no intervals. They come with AutoELM, the "
                "additive model and the ELM, and with any regression that elmwood fit saves."
            )
        return self.model

    def __repr__(self) -> str:
        target = getattr(self, "target_", None)
        named = f", target={target.name!r}" if target else ""
        return f"TableModel({type(self.estimator).__name__}{named})"

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.estimator)
        inputs = replace(tags.input_tags, sparse=False, allow_nan=True, string=True, pairwise=False)
        return replace(tags, input_tags=inputs)


def own_importances(fitted: Any, encoding: Encoding) -> dict[str, float]:
    """Pool, for each column, any importances that an estimator gives its features."""
    if not hasattr(fitted, "feature_importances_"):
        return {}
    return encoding.shares(encoding.pooled(fitted.feature_importances_))
