"""Monotone constraints: the signs that a user asks for, and the steps that must have them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.isotonic import isotonic_regression

from elmwood._core.calibration.thresholds import positive_class
from elmwood._core.ridge.problem import Problem
from elmwood._models.additive.axes import Knots, Term
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._tabular.encoders import DroppedColumn, NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.names import locate
from elmwood._utils.types import Array, Matrix


def signs_for(model: Any, problem: Problem) -> Array:
    """Return the signs that an estimator's constraints ask of its scores."""
    signs = check_constraints(model.monotonic_cst, model._predictor.encoding, problem.Y.shape[1])
    if problem.classes is not None and not positive_class(model.pos_label, problem.classes):
        return -signs
    return signs


def check_constraints(monotonic_cst: Any, encoding: Encoding, n_outputs: int) -> Array:
    """Return the sign that each feature's effect must have, or 0."""
    names, signs = encoding.names, np.zeros(len(encoding.sources), int)
    if monotonic_cst is None:
        return signs
    if isinstance(monotonic_cst, Mapping):
        places = locate(list(map(str, monotonic_cst)), names)
        asked = dict(zip(places, monotonic_cst.values(), strict=True))
    elif np.shape(monotonic_cst) == (len(names),):
        asked = dict(enumerate(monotonic_cst))
    else:
        raise ValueError(
            f"monotonic_cst must be a dict by name, or hold a sign for each of the {len(names):,} "
            f"columns; got {monotonic_cst!r}."
        )
    for place, sign in asked.items():
        column = encoding.columns[place]
        if sign not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst must be -1, 0 or 1; got {sign!r} for {column.name!r}.")
        if sign and not isinstance(column, NumberColumn | DroppedColumn):
            raise ValueError(
                f"Only a number can have a monotone effect, and {column.name!r} is not one "
                f"({column.describe()}). Give it as numbers, or leave its constraint out."
            )
        if sign and isinstance(column, NumberColumn):
            sides = [1, *[0] * column.has_missing, *(side for side, _ in column.fences)]
            signs[encoding.sources == place] = sign * np.array(sides)
    if signs.any() and n_outputs > 1:
        raise ValueError("A monotone effect needs two classes or one target. Leave it out.")
    return signs


def signs_of(term: Term, signs: Array) -> tuple[int, ...]:
    """Return the way that a term must go along each of its axes, or 0."""
    return tuple(int(signs[axis.column]) if isinstance(axis, Knots) else 0 for axis in term)


def steps_along(layer: AdditiveLayer, signs: Array) -> Matrix | None:
    """Return what turns the weights into each constrained step, which must not be negative."""
    steps = [
        sign * (layer.basis[lines[:, 1:].ravel()] - layer.basis[lines[:, :-1].ravel()])
        for sign, lines in _constrained(layer, signs)
    ]
    return sparse.csr_array(sparse.vstack(steps)) if steps else None


def make_monotone(layer: AdditiveLayer, at_nodes: Array, shares: Array, signs: Array) -> None:
    """Remove what is left of the wrong steps, in place, so that the constraints hold exactly.

    A grid's lines are weighted alike, which keeps any order that they have across.
    """
    for sign, lines in _constrained(layer, signs):
        mass = shares[lines].sum(axis=0) + 1e-12
        for nodes in lines:
            at_nodes[nodes, 0] = isotonic_regression(
                at_nodes[nodes, 0], sample_weight=mass, increasing=sign > 0
            )


def _constrained(layer: AdditiveLayer, signs: Array) -> Iterator[tuple[int, Array]]:
    """Yield the sign of each constrained axis of each term, and the nodes of the lines along it."""
    for start, part in zip(layer.grids.edges, layer.parts, strict=False):
        for k, sign in enumerate(signs_of(part.term, signs)):
            if sign:
                shape = [axis.size for axis in part.term]
                nodes = start + np.arange(np.prod(shape)).reshape(shape)
                yield sign, np.moveaxis(nodes, k, -1).reshape(-1, shape[k])
