"""The waveform problem of Breiman, Friedman, Olshen and Stone."""

from typing import Any

import numpy as np

from elmwood._utils.options import check_count, make_rng
from elmwood._utils.types import Array


def make_waveform(n_samples: int = 5000, *, random_state: Any = None) -> tuple[Array, Array]:
    """Generate noisy mixtures of two out of three triangular waves.

    Each class mixes its own pair of waves in a uniformly drawn proportion, and each of the 21
    columns has standard normal noise. No classifier can err on less than about 13% of rows.

    Parameters
    ----------
    n_samples : int, default=5000
        The number of rows.
    random_state : int, RandomState or Generator, optional
        Makes the rows repeatable.

    Returns
    -------
    X : ndarray of shape (n_samples, 21)
    y : ndarray of shape (n_samples,)
        The classes 0, 1 and 2, equally likely.

    Examples
    --------
    >>> X, y = make_waveform(100, random_state=0)
    >>> X.shape
    (100, 21)
    """
    n_samples, rng = check_count("n_samples", n_samples), make_rng(random_state)
    waves = np.maximum(6 - abs(np.arange(1, 22) - np.array([[7], [15], [11]])), 0)
    y = rng.integers(3, size=n_samples)
    first, second = np.array([(0, 1), (0, 2), (1, 2)])[y].T
    share = rng.uniform(size=(n_samples, 1))
    return share * waves[first] + (1 - share) * waves[second] + rng.normal(size=(n_samples, 21)), y
