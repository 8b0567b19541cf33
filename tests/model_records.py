"""What is recorded of a saved model, to compare it with in another process or a later release."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import polars as pl
from catalogue import outputs

FIXTURES = Path(__file__).parent / "storage" / "fixtures"


def observe(model, X, y):
    """Return, as JSON's types, a model's outputs for X, and those after it learns y as well."""
    X = pl.DataFrame(X) if isinstance(X, dict) else np.array(X)
    methods = ("predict", "predict_proba", "transform")
    if hasattr(model, "task"):  # the command's models have every method, and refuse some
        methods = [name for name in methods if hasattr(model.model, name)]
    seen = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    if y is not None and hasattr(model, "energies"):
        seen["energies"] = model.energies(X, y)
    if y is not None and hasattr(model, "partial_fit"):
        seen["resumed"] = outputs(deepcopy(model).partial_fit(X, y), X)
    return {name: np.asarray(values).tolist() for name, values in seen.items()}
