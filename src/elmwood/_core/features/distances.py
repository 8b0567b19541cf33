"""Squared distances by one matrix product.

‖z − a‖² is the inner product of ``[z, 1, ‖z‖²]`` with ``[−2a, ‖a‖², 1]``. So a neuron of the
distance to a centre is, like any other, a function of a product of the row with fixed weights.
"""

import numpy as np

from elmwood._utils.matrices import append_columns, product_into, squared_norms
from elmwood._utils.types import Array, Matrix


def lift_rows(rows: Matrix) -> Matrix:
    """Return ``[z, 1, ‖z‖²]`` for each row z."""
    return append_columns(rows, 1, squared_norms(rows))


def lift_centres(centres: Matrix) -> Matrix:
    """Return ``[−2a, ‖a‖², 1]`` for each centre a."""
    return append_columns(-2 * centres, squared_norms(centres), 1)


def squared_distances(rows: Matrix, centres: Matrix, out: Array | None = None) -> Array:
    """Return the squared distance from each row to each centre. Both should lie around zero."""
    if out is None:
        out = np.empty((rows.shape[0], centres.shape[0]), rows.dtype)
    # Shrinking the norms by their rounding error makes a row's distance to itself exactly zero.
    shrink = 1 - 4 * np.finfo(out.dtype).eps
    if rows.shape[0] < 2 * rows.shape[1]:  # lifting would then copy more than it saves
        product_into(-2 * rows, centres, out)
        out += shrink * squared_norms(rows)[:, None]
        out += shrink * squared_norms(centres)
    else:
        left = append_columns(rows, shrink, shrink * squared_norms(rows))
        product_into(left, lift_centres(centres), out)
    return out.clip(0, np.inf, out=out)
