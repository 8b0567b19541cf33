"""Using an estimator on some rows of a table, without reading the others."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from elmwood._utils.inputs import require_finite
from elmwood._utils.labels import Labels
from elmwood._utils.options import draw_seed
from elmwood._utils.types import Array, Table


def fit_on_rows(
    estimator: Any, X: Table, targets: Labels | Array, indices: Array, rng: np.random.Generator
) -> Any:
    """Fit a seeded copy of the estimator on these rows, plus one of each class that they lack."""
    seed = draw_seed(rng)
    if isinstance(estimator, FrozenEstimator):
        return estimator
    estimator = clone(estimator)
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    if isinstance(targets, Labels):
        indices = with_every_class(indices, targets)
        y = targets.classes[targets.codes[indices]]
    else:
        y = targets[indices]
    return use_rows(lambda rows: estimator.fit(rows, y), X, indices)


def with_every_class(indices: Array, labels: Labels) -> Array:
    """Return these rows, and the first row of each class that they lack."""
    absent = np.delete(np.arange(len(labels.classes)), labels.codes[indices])
    extra = [np.argmax(labels.codes == code) for code in absent]
    return np.append(indices, np.array(extra, np.intp))


def use_rows(function: Callable[[Table], Any], X: Table, indices: Array) -> Any:
    """Call `function` on some rows. If it refuses a NaN, say where in the whole of X that is."""
    rows = take_rows(X, indices)
    try:
        return function(rows)
    except ValueError as error:
        if "NaN" in str(error) or "infinity" in str(error):
            numbers = np.asarray(rows) if nw.dependencies.is_into_dataframe(rows) else rows
            require_finite(numbers, "X", row_numbers=indices)
        raise


def take_rows(table: Table, indices: Array) -> Table:
    """Return these rows, as a frame or a series if the table is one."""
    wrapped = nw.from_native(table, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[indices].to_native()
    return (table.tocsr() if hasattr(table, "tocsr") else np.asarray(table))[indices]
