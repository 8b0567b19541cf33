"""Random orthogonal weights that multiply a row in d log d steps, not d² (Yu and others, 2016).

With H the Walsh-Hadamard matrix, each block of neurons is H S H D, for fixed signs S and random
signs D. A layer holds the product, so files, graphs and other backends see ordinary weights.
"""

from functools import cache

import numpy as np

from elmwood._utils.types import Array

FEWEST_COLUMNS = 33  # with fewer, there are too few patterns of signs, and little time to gain


def order_for(n_columns: int) -> int:
    """Return the size of H: the power of two to which rows are padded."""
    return 1 << (max(n_columns, FEWEST_COLUMNS) - 1).bit_length()


@cache
def middle_signs(order: int) -> Array:
    """Return S."""
    return np.random.default_rng(0).choice([-1.0, 1.0], order)


def hadamard_weights(count: int, n_columns: int, rng: np.random.Generator) -> Array:
    """Return weights whose mean square is ``1 / n_columns``."""
    order = order_for(n_columns)
    signs = rng.choice([-1.0, 1.0], (-(-count // order), n_columns)) / np.sqrt(order * n_columns)
    fixed = _fixed(count, n_columns)
    return np.vstack([fixed[: count - k * order] * each for k, each in enumerate(signs)])


def signs_in(weights: Array) -> Array | None:
    """Return each block's D, times the weights' size, if these are such weights."""
    count, n_columns = weights.shape
    if n_columns < FEWEST_COLUMNS:
        return None
    fixed, found = _fixed(count, n_columns), []
    for start in range(0, count, len(fixed)):
        block = weights[start : start + len(fixed)]
        own = fixed[: len(block)]
        signs = np.einsum("ij,ij->j", block, own) / np.einsum("ij,ij->j", own, own).clip(1)
        if abs(own * signs - block).max() > 1e-9 * abs(signs).max():
            return None
        found.append(signs)
    return np.array(found)


def _fixed(count: int, n_columns: int) -> Array:
    """Return the corner of H S H that a block needs. Entry (j, k) is entry j xor k of H s."""
    order = order_for(n_columns)
    values = middle_signs(order).reshape([2] * (order.bit_length() - 1))
    for _ in range(values.ndim):
        values = np.stack([values[0] + values[1], values[0] - values[1]], axis=-1)
    return values.ravel()[np.arange(min(count, order))[:, None] ^ np.arange(n_columns)]
