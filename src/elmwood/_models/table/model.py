"""A model together with the way its table was read: what the command saves."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elmwood._io.tables.reader import read_frame
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.schema import ColumnReading, TableReading
from elmwood._utils.options import check_number
from elmwood._utils.types import Array, Table


@dataclass(frozen=True)
class Target:
    """The column that a model learnt from.

    Attributes
    ----------
    column : ColumnReading
        Of kind "number" for regression. Classes are read as they are spelled.
    task : {"classification", "regression"}
    """

    column: ColumnReading
    task: str

    @property
    def name(self) -> str:
        return self.column.name


@dataclass(frozen=True, eq=False)
class TableModel:
    """A fitted model that takes raw columns, from a pandas or Polars frame, matched by name.

    Users rely on `model`, `report`, the properties and the methods. The other fields may change.

    Attributes
    ----------
    reading : TableReading
        How the cells of the input columns become values. It leaves out the target.
    encoding : Encoding
        How those values become the matrix that `model` takes.
    model : estimator
        Its classes are integers where every label was spelled as one, and otherwise text.
    target : Target or None
        None for an embedding that was learnt without labels.
    report : dict
        What the fit found: numbers, strings, None, tuples and dicts.
    weight : ColumnReading or None
        The column that weighted the training rows.
    residuals : ndarray or None
        Sorted absolute errors on held-out rows, for a regressor with no intervals of its own.
    """

    reading: TableReading
    encoding: Encoding
    model: Any
    target: Target | None = None
    report: dict[str, Any] = field(default_factory=dict)
    weight: ColumnReading | None = None
    residuals: Array | None = None

    def __repr__(self) -> str:
        target = f", target={self.target.name!r}" if self.target else ""
        return f"TableModel({type(self.model).__name__}{target})"

    @property
    def task(self) -> str:
        """One of "classification", "regression" and "embedding"."""
        return self.target.task if self.target and hasattr(self.model, "predict") else "embedding"

    @property
    def classes_(self) -> Array:
        """The class labels, in the order of `predict_proba`."""
        return self.model.classes_

    @property
    def feature_names_in_(self) -> Array:
        """The columns that a table must have."""
        return np.array([column.name for column in self.reading.columns], dtype=object)

    def features(self, X: Table) -> Array:
        """Return the numbers that `model` takes for each row."""
        return self.encoding.apply(read_frame(X, self.reading))

    def predict(self, X: Table) -> Array:
        """Predict the class or the number of each row."""
        return self._method("predict")(self.features(X))

    def predict_proba(self, X: Table) -> Array:
        """Estimate the probability of each of `classes_`."""
        return self._method("predict_proba")(self.features(X))

    def transform(self, X: Table) -> Array:
        """Place each row in the embedding."""
        return self._method("transform")(self.features(X))

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Array:
        """Return a lower and an upper column, between which that share of the targets should be."""
        return intervals(self, self.features(X), coverage)

    def _method(self, name: str) -> Any:
        if not hasattr(self.model, name):
            other = "transform" if self.task == "embedding" else "predict"
            raise AttributeError(f"This {self.task} model has no {name}. Use {other}.")
        return getattr(self.model, name)


def intervals(model: TableModel, features: Array, coverage: float) -> Array:
    """Do as `TableModel.predict_interval` for rows that are already encoded."""
    if model.residuals is None:
        return model._method("predict_interval")(features, coverage=coverage)
    # Split conformal prediction: the rank allows for the new row itself.
    count = len(model.residuals)
    rank = int(np.ceil(check_number("coverage", coverage, above=0) * (count + 1) - 1e-9))
    if rank > count:
        raise ValueError(
            f"The {count:,} held-out rows support a coverage of at most "
            f"{np.floor(1e4 * count / (count + 1)) / 1e4:g}; got {coverage:g}."
        )
    return model.model.predict(features)[:, None] + np.array([-1, 1]) * model.residuals[rank - 1]
