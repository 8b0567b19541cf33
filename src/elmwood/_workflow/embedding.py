"""From an open table to an embedding that can place later rows too."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from elmwood import __version__
from elmwood._models.embedding.neighbor_embedding import NeighborEmbedding
from elmwood._models.embedding.spectral_regression import SpectralRegression
from elmwood._models.embedding.unsupervised import UnsupervisedELM
from elmwood._models.table.model import TableModel
from elmwood._tabular.labels import learn_classes, positions, tally
from elmwood._tabular.options import Note
from elmwood._tabular.schema import Schema
from elmwood._tabular.table import OpenTable
from elmwood._utils.types import Array
from elmwood._workflow.dataset import Roles, infer_schema, load
from elmwood._workflow.models import as_parameters, settings_of, silenced, train
from elmwood._workflow.prediction import Wanted, predict, require_task
from elmwood._workflow.task import FEW_NUMBERS

_METHODS: dict[str, Any] = {
    "neighbors": NeighborEmbedding,
    "spectral": SpectralRegression,
    "us-elm": UnsupervisedELM,
}
_FRACTION = r"^-?\d*[.,]\d*[1-9]\d*$"


def learn_map(
    table: OpenTable, roles: Roles, method: str, options: dict[str, Any], notes: list[Note]
) -> TableModel:
    """Learn an embedding, from as many labels as the target has: all, some or none."""
    if method != "spectral" and (roles.target or "mapping" in options):
        raise ValueError(
            f"--method {method} takes no --target or --mapping. For colours, use --color."
        )
    roles = replace(roles, task="classification").found_in(table)
    schema = infer_schema(table, roles)
    if roles.target:
        _refuse_amounts(table, schema, roles.target)
    data = load(
        table, schema, roles, notes, unlabelled=True, store_rows=options.get("store_rows", False)
    )
    estimator = _METHODS[method](**as_parameters(options))
    train(estimator, data.examples, data.labels, data.converter.encoding)
    setting = "supervised" if data.examples.labelled.all() else "semi-supervised"
    data.facts.pop("task_reason", None)
    return data.packed(
        silenced(estimator),
        task="embedding",
        model=method,
        supervision=setting if roles.target else "unsupervised",
        settings=settings_of(estimator),
        seed=options.get("random_state"),
        version=__version__,
    )


def _refuse_amounts(table: OpenTable, schema: Schema, target: str) -> None:
    first = next(table.chunks(replace(schema, columns=()), [target])).exact[target]
    if first.unique().str.contains(_FRACTION).sum() > FEW_NUMBERS:
        raise ValueError(
            f"--target must hold classes, but {target!r} holds amounts. To colour the picture by "
            "it, use --color."
        )


def place(
    model: TableModel, table: OpenTable, keep: Sequence[str], notes: list[Note]
) -> pl.DataFrame:
    """Return the kept columns, and then each row's coordinates."""
    require_task(model, "embedding", "--load")
    return pl.concat(predict(model, table, Wanted(keep), notes))


def matrix_of(points: pl.DataFrame, model: TableModel) -> Array:
    """Return the coordinates alone, from what `place` gave."""
    return points[:, -model.model.n_components_ :].to_numpy()


def colours(table: OpenTable, column: str) -> Array:
    """Return a column as numbers if it holds many, and otherwise as labels or None."""
    name = table.find(column)
    rows = table.read(table.learn(drop=[each for each in table.names if each != name]), [name])
    values, spelled = rows.values[name], rows.exact[name]
    if values.dtype.is_float() and values.n_unique() > 2 * FEW_NUMBERS:
        return values.to_numpy()
    names = list(learn_classes(tally(spelled), (), False, []))
    return np.array([*names, None], dtype=object)[positions(spelled, names)]
