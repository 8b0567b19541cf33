"""Telling a table of a few recurring cases from one whose rows were merely duplicated."""

import numpy as np

from elmwood._core.features.hashing import hash_rows
from elmwood._core.validation.near_copies import FEWEST_CASES
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.encoding import Encoding
from elmwood._utils.types import Array

_ROWS_A_CELL, _MOST_ROWS = 5, 50_000


def covers_its_cells(X: Array, encoding: Encoding) -> bool:
    """Tell whether the rows fill most combinations of some discrete columns, several times over.

    New rows will then fall in the same cells, so equal rows are evidence, and not duplicates.
    """
    if len(X) > _MOST_ROWS:
        X = X[np.random.default_rng(0).integers(len(X), size=_MOST_ROWS)]
    n_cells, sources = 1, encoding.sources
    for k in np.unique(sources):
        count = len(np.unique(hash_rows(X[:, sources == k])))
        is_discrete = count <= FEWEST_CASES or isinstance(encoding.columns[k], CategoryColumn)
        if not is_discrete or (n_cells := n_cells * count) > len(X):
            return False
    seen = len(np.unique(hash_rows(X)))
    return bool(2 * seen >= n_cells and len(X) >= _ROWS_A_CELL * seen)
