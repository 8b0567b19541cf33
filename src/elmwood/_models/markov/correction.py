"""Correcting a classifier for the rows that the chain left out.

The chain takes the easy rows, most of which belong to the common classes. So neither its sample
nor the rest is like the table, and a model calibrated on either has the wrong shares.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.stages import steps_of
from elmwood._core.ridge.model import Model
from elmwood._core.validation.held_out import HeldOut
from elmwood._models.additive.effects import Effects
from elmwood._utils.types import Array

_CALIPER = 5  # places in the order of energy; it also keeps any one row's weight small


def matched_rows(codes: Array, energies: Array, sampled: Array) -> Array:
    """Return, for each row, the position of the row that stands for it in a calibration.

    This is nearest-neighbour matching. The chain judges a row by its class and its energy alone,
    so an unsampled row that is like a sampled one in both shows how the model would have done
    without it. A row with no such neighbour stands for itself.
    """
    order, places = np.lexsort((energies, codes)), np.arange(len(codes))
    free = np.flatnonzero(~sampled[order])
    if not len(free):
        return places
    nearest = free[np.searchsorted((free[1:] + free[:-1]) / 2, places)]
    alike = (abs(nearest - places) <= _CALIPER) & (codes[order][nearest] == codes[order])
    return order[np.where(alike, nearest, places)][np.argsort(order)]


def reweighted(model: Any, scores: Array, rows: Array, matches: Array, codes: Array) -> HeldOut:
    """Weight uniformly drawn rows by their matches, and to the shares of all the table's codes."""
    per_row = np.bincount(codes) / np.bincount(codes[rows])
    weights = np.bincount(matches, per_row[codes[rows]], len(rows))
    *_, last = steps_of(model)
    # Only a ridge solve's scores are known to lie near ±1. Others may be log-odds.
    is_ridge = isinstance(last, Estimator) and isinstance(last._fitted().function, Model)
    removed = weights * (weights.sum() / (weights @ weights))
    return HeldOut(rows, weights, scores, removed, not is_ridge)


def can_shift(fitted: Any, given: Any) -> bool:
    """Tell whether the scores of a final model, fitted from the one `given`, may be shifted."""
    *_, last = steps_of(fitted)
    if any(last is step for step in steps_of(given)):  # frozen, so it never saw the sample
        return False
    parameters = fitted.get_params().items()
    if any(name.split("__")[-1] == "class_weight" and value for name, value in parameters):
        return False  # the user asked for other shares than the table's
    if not isinstance(last, Estimator):
        return True
    predictor = last._fitted()
    has_intercepts = isinstance(predictor.function, Model | Effects)
    return has_intercepts and predictor.output.kind != "single"


def fold_into_intercepts(fitted: Any, shift: Array) -> bool:
    """Add to the intercepts of one of elmwood's models, and tell whether it was one.

    There the shift needs no place of its own in a model file or an ONNX graph.
    """
    *_, last = steps_of(fitted)
    if not isinstance(last, Estimator):
        return False
    predictor = last._fitted()
    function: Any = predictor.function
    if isinstance(function, Model):
        readout = replace(function.readout, intercept=function.readout.intercept + shift)
        function = replace(function, readout=readout)
    else:
        function = replace(function, intercept=function.intercept + shift)
    last._predictor = replace(predictor, function=function)
    return True
