"""The additive model's tables, as a page shows them."""

from typing import Any

import numpy as np
import polars as pl

from elmwood._core.estimator.stages import stages_of
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.readable import readable_features
from elmwood._tabular.text import TextColumn
from elmwood.plot._explanations import NAMED_ROWS


def terms_of(model: Any) -> dict[str, list[pl.DataFrame]]:
    """Return each column's own tables, if this is an additive model with one output.

    Levels that few rows have are left out, so that the page does not name them.
    """
    stages = list(stages_of(model))
    if not hasattr(last := stages[-1], "_tables") or last._function.n_outputs > 1:
        return {}
    encoding = last._predictor.encoding or stages[0]._predictor.encoding
    assert isinstance(encoding, Encoding)
    tables, found = last._tables(encoding), dict[str, list[pl.DataFrame]]()
    titles = [each.title for each in readable_features(encoding)]
    for title, k in dict(zip(titles, encoding.sources, strict=True)).items():
        column, table = encoding.columns[k], tables.get(title)
        if table is not None and isinstance(column, CategoryColumn):
            is_shown = np.append(column.counts >= NAMED_ROWS, [False, column.has_missing])
            table = table.filter(is_shown)
        if table is not None and table["weight"].sum() and not isinstance(column, TextColumn):
            found.setdefault(column.name, []).append(table)
    return found
