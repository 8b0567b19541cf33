"""Finding a model's columns, its function and its background, whatever it is wrapped in."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_outlier_detector

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.stages import stages_of
from elmwood._core.functions.shapley import Attribution, Players, against_background
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.exposure import Exposed, rate_of
from elmwood._utils.matrices import dense
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array, Table


class Explainer:
    """A fitted model, ready to have its outputs shared among the user's columns."""

    def __init__(self, model: Any, seed: int = 0, rough: bool = False) -> None:
        stages = list(stages_of(model))
        if strangers := [each for each in stages if not isinstance(each, Estimator)]:
            raise ValueError(
                f"Only elmwood's estimators can be explained, and {type(strangers[0]).__name__} is "
                "not one. In a pipeline, try explain(pipeline[-1], pipeline[:-1].transform(X))."
            )
        if not (stages and hasattr(model, "predict")):
            raise ValueError(f"{type(model).__name__} predicts nothing, so has nothing to explain.")
        if hasattr(model, "backtest"):
            raise ValueError("A forecaster has no columns to explain it by.")
        self.first, self.last = stages[0], stages[-1]
        self.encoding, self.output = self.first._fitted().encoding, self.last._fitted().output
        self.stages = [each for each in stages if each._fitted().function]
        # A model around another calibrates its scores afresh.
        outputs = (each._fitted().output for each in stages)
        codings = [each for each in outputs if isinstance(each, ClassCoding)]
        self.factor = codings[0].inverse_temperature if codings else 1
        if self.encoding:
            self.names, owners = self.encoding.names, self.encoding.sources
        else:
            owners = np.arange(self.first.n_features_in_)
            given = getattr(self.first, "feature_names_in_", [f"x{k}" for k in owners])
            self.names = tuple(map(str, given))
        self.players = Players(len(self.names), owners, seed, rough)
        unnamed = "score" if is_outlier_detector(model) else "prediction"
        self.target = getattr(getattr(self.first, "target_", None), "name", unnamed)

    @property
    def is_flat(self) -> bool:
        """Whether a row has one output."""
        coding = self.output
        return coding.kind == "binary" if isinstance(coding, ClassCoding) else coding.flat

    @property
    def is_sampled(self) -> bool:
        """Whether the contributions take many evaluations of the model."""
        return self.stages[0]._function.is_sampled

    @property
    def exposure(self) -> int | None:
        """The place of the exposure among the columns, if there is one."""
        function = self.stages[0]._function
        return int(self.players.owners[function.column]) if isinstance(function, Exposed) else None

    @property
    def output_names(self) -> list[str]:
        if isinstance(coding := self.output, ClassCoding):
            word = "log-odds" if coding.kind in ("binary", "multilabel") else "score"
            return [f"{word} of {each}" for each in coding.classes.tolist()][-self.is_flat :]
        count = self.last._function.n_outputs
        return [self.target] if self.is_flat else [f"{self.target} {k + 1}" for k in range(count)]

    def read(self, X: Table) -> tuple[Array, Array]:
        """Return the features of some rows, and their cells."""
        if self.encoding is None:
            rows = self.first._rows(X)
            self._require_memory(rows.shape[0])
            return (rows := dense(rows).astype(float)), rows
        values = list(self.encoding.values(dense(X)))
        self._require_memory(len(values[0]))
        return self.encoding.encode(values, len(values[0])), self.cells(values)

    def cells(self, values: Iterable[pl.Series]) -> Array:
        """Return typed columns as a matrix of objects. A missing number is NaN, as in SHAP."""
        columns = {each.name: each for each in values}
        cells = np.full((len(next(iter(columns.values()))), len(self.names)), None)
        for k, name in enumerate(self.names):
            if (own := columns.get(name)) is not None:
                cells[:, k] = (own.fill_null(np.nan) if own.dtype.is_float() else own).to_list()
        return cells

    def attribution(self, features: Array) -> Attribution:
        """Return each column's contribution to the outputs of rows with these features."""
        function, workers = self.stages[0]._function, self.last._workers()
        if self.is_sampled:
            self.players.require_few()
        with workers.limited():
            outputs, owner = self._outputs(features), self.stages[-1]._function
            found = function.attribution(features, self.players, workers.quiet())
            found = found or against_background(
                self._outputs, features, function.background, self.players, owner
            )
        mean = self.stages[-1]._fitted().mean_output
        if mean is not None and getattr(self.output, "kind", None) != "single":
            found = Attribution(found.values, mean)
        return found.adding_up_to(outputs) * self.factor

    def factors(self, features: Array) -> tuple[Array | None, float | None]:
        """Return each column's factor and the rate that they multiply, under the log link."""
        function, workers = self.stages[0]._function, self.last._workers().quiet()
        effects = rate_of(function)
        effects = effects.as_effects() if hasattr(effects, "as_effects") else effects
        if len(self.stages) > 1 or not (isinstance(effects, Effects) and effects.link.multiplies):
            return None, None
        scores = np.log(effects.outputs(features, workers))  # which its bounds may have clipped
        own = effects.contributions(features, self.players, workers)
        factors = np.exp(Attribution(own, effects.intercept).adding_up_to(scores).values[..., 0])
        if isinstance(function, Exposed):
            factors[:, self.players.owners[function.column]] *= features[:, function.column]
        return factors, float(np.exp(effects.intercept[0]))

    def _outputs(self, rows: Array) -> Array:
        for stage in self.stages:
            rows = stage._function.outputs(rows, stage._workers().quiet())
        if isinstance(coding := self.output, ClassCoding):
            return coding.scores(rows).reshape(len(rows), -1)
        return rows

    def _require_memory(self, n_rows: int) -> None:
        size = 8.0 * n_rows * len(self.names) * (4 + 4 * len(self.output_names))
        require_memory(size, f"Explaining {n_rows:,} rows", "Explain them in batches.")
