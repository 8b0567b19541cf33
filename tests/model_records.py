"""What is recorded of a saved model, to compare it with in another process or a later release."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import polars as pl
from catalogue import outputs

import elmwood
from elmwood._core.estimator.stages import stages_of

FIXTURES = Path(__file__).parent / "compatibility" / "files"

METHODS = ("predict", "predict_proba", "decision_function", "transform")
ATTRIBUTES = (
    *("alpha_", "classes_", "coef_", "feature_importances_", "feature_names_in_", "gamma_"),
    *("holdout_error_", "intercept_", "loo_error_", "n_neurons_", "sample_indices_", "support_"),
)


def as_table(X):
    return pl.DataFrame(X) if isinstance(X, dict) else np.array(X)


def observe(model, X, y):
    """Return, as JSON's types, a model's outputs for X, and those after it learns y as well."""
    X, inner = as_table(X), getattr(model, "model", model)  # the command's model holds another
    if hasattr(model, "backtest"):
        return {"ends": model.predict_interval(X)[:, -3:].rows(), "summary": model.summary()}
    seen = {m: getattr(model, m)(X) for m in METHODS if hasattr(model, m) and hasattr(inner, m)}
    seen |= {name: getattr(inner, name) for name in ATTRIBUTES if hasattr(inner, name)}
    held = (getattr(each._predictor.output, "intervals", None) for each in stages_of(model))
    if hasattr(model, "predict_interval") and any(held):
        seen["predict_interval"] = model.predict_interval(X, 0.8)
    if y is not None and hasattr(model, "energies"):
        seen["energies"] = model.energies(X, y)
    if y is not None and hasattr(inner, "partial_fit"):
        rows = X if inner is model else model.features(X)
        seen["resumed"] = outputs(deepcopy(inner).partial_fit(rows, y), rows)
    if getattr(getattr(model, "_predictor", None), "profile", None):
        seen["missing_before"] = elmwood.check(model, X).columns.sort("column")["missing_before"]
    seen = {name: np.asarray(values).tolist() for name, values in seen.items()}
    return seen | ({} if inner is model else {"report": repr(model.report)})


def numbers(n_rows):
    y = np.arange(n_rows) % 3
    X = np.random.default_rng(n_rows).normal(size=(n_rows, 3)) + 3 * np.eye(3)[y]
    return X.round(3), y
