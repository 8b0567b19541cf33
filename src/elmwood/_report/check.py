"""Comparing new rows with those that a model learnt from."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from sklearn.base import is_outlier_detector

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.stages import stages_of
from elmwood._core.features.samples import subsample
from elmwood._core.ridge.model import Hidden, Model
from elmwood._core.validation.profile import FEWEST_PROFILED, MOST_COLUMNS
from elmwood._models.explanation.explain import rows_to_explain
from elmwood._models.explanation.explainer import Explainer
from elmwood._report import page, wording
from elmwood._report.comparison import Comparison
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.encoders import DateColumn, ExposureColumn
from elmwood._tabular.encoding import ignore_unseen
from elmwood._tabular.frames import as_frame
from elmwood._tabular.names import TableError
from elmwood._tabular.profiles import n_named, numbers_of
from elmwood._tabular.text import TextColumn
from elmwood._utils.inputs import check_rows
from elmwood._utils.matrices import dense
from elmwood._utils.text import as_text
from elmwood._utils.types import Array, Table

# Gives a sample of the typed values of the columns so named.
ColumnReader: TypeAlias = Callable[[Collection[str]], list[pl.Series]]
_ROWS, _CELLS = 100_000, 20_000_000  # more would tell nothing more
_PREDICTED_ROWS = 10_000
_NAMED_ROWS = 3  # a new level that fewer have may be somebody's name


@dataclass(frozen=True, eq=False, repr=False)
class Drift:
    """What `check` returns. Printing it shows what has moved.

    Attributes
    ----------
    drifted : list of str
        The columns that have moved, with those that the model leans on most first.
    columns : polars.DataFrame
        A row for each column that the model uses: its `importance`, its population stability index
        `psi`, the shares that are `missing` and `outside` the range or levels of training, each
        with its share before, and the `finding` in words.
    predictions : dict or None
        The same for the model's predictions.
    report : dict
        All of that, as ``elmwood check --json`` prints it.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from elmwood import ELMRegressor, check
    >>> X, y = load_diabetes(return_X_y=True)
    >>> check(ELMRegressor(random_state=0).fit(X[::2], y[::2]), X[1::2])
    No column of the 10 has drifted, in 221 rows.
    The predictions are spread as they were in training.
    """

    report: dict[str, Any]
    _moved: list[Comparison]

    @property
    def drifted(self) -> list[str]:
        return list(self.report["drifted"])

    @property
    def columns(self) -> pl.DataFrame:
        return pl.DataFrame(self.report["columns"], infer_schema_length=None)

    @property
    def predictions(self) -> dict[str, Any] | None:
        return self.report["predictions"]

    def summary(self) -> str:
        """Describe what has moved.

        Returns
        -------
        str
            What ``elmwood check`` prints.
        """
        return as_text(wording.drift_lines(self.report))

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write the page of ``elmwood check --report``. It needs Matplotlib.

        Parameters
        ----------
        path : str or path
            The file, which loads nothing, runs no script and shows no single row.
        """
        bars = [(each.name, each.finding, *each.bars()) for each in self._moved if not each.refusal]
        lines = wording.drift_verdicts(self.report)
        section = page.drift_section(self.report, bars)
        page.write_page(Path(path), "New rows against training", lines, section)

    __repr__ = summary


def check(model: Any, X: Table) -> Drift:
    """Compare new rows with a model's training rows, column by column. It needs no targets.

    It looks for shifts, values out of range, missing values and new levels. A column has drifted
    if it has moved by much, and by more than chance. Later dates are no drift.

    Parameters
    ----------
    model : estimator
        A fitted classifier, regressor or `OneClassELM`, or a pipeline of elmwood's estimators.
    X : data frame, array or list of dicts
        The rows, as `predict` takes them. Of more than 100,000, a sample is compared.

    Returns
    -------
    Drift

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from elmwood import AdditiveELMRegressor, check
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = AdditiveELMRegressor(random_state=0).fit(X[::2], y[::2])
    >>> check(model, X[1::2].assign(age=12 * X["age"])).drifted
    ['age']
    """
    first = require_profile(model)
    if (encoding := first._fitted().encoding) is None:
        rows = check_rows(first, X, reset=False, finite=False)
        return check_matrix(model, dense(rows[_sample(rows.shape)]), rows.shape[0])
    frame = as_frame(encoding.completed(dense(X)))
    encoding.places_in(frame)  # a column that is absent is an error, and no drift
    chosen = _sample(frame.shape)
    return check_columns(
        model, lambda names: [c[chosen] for c in encoding.values(frame, names)], frame.shape[0]
    )


def require_profile(model: Any) -> Any:
    """Return the model's first step, which must have a profile of its columns."""
    if not hasattr(model, "fit"):
        raise TypeError(
            f"check takes the model first, and then the rows; got {type(model).__name__}."
        )
    first = next(stages_of(model), None)
    if not isinstance(first, Estimator):
        raise ValueError(
            f"Only elmwood's estimators can be checked, and {type(first).__name__} is not one. In "
            "a pipeline, try check(pipeline[-1], pipeline[:-1].transform(X))."
        )
    if first._fitted().profile is None:
        raise ValueError(
            "This model has no profile of its training columns to compare with. If it is from an "
            "earlier release, fit it again. None is kept by partial_fit, merge, a plain ELM on "
            "Dask, a forecaster, a Markov ELM or a map in Python, or for a table of under "
            f"{FEWEST_PROFILED} rows or over {MOST_COLUMNS:,} columns."
        )
    return first


def rows_to_check(n_columns: int) -> int:
    """Return the size of the sample that is compared."""
    return min(_ROWS, _CELLS // n_columns)


def check_matrix(model: Any, rows: Array, n_rows: int) -> Drift:
    """Check a sample of numeric rows, which may have NaN."""
    first, rows = require_profile(model), rows.astype(float)
    names = getattr(first, "feature_names_in_", [f"x{k}" for k in range(rows.shape[1])])
    found = [
        Comparison(str(name), "number", first._predictor.profile, k, rows[:, k])
        for k, name in enumerate(names)
    ]
    return _drift(model, found, rows[np.isfinite(rows).all(axis=1)], n_rows)


def check_columns(model: Any, read: ColumnReader, n_rows: int) -> Drift:
    """Check raw columns, of which some may no longer be readable as they were."""
    predictor = require_profile(model)._predictor
    encoding, refusals = predictor.encoding, dict[str, str]()
    names = [each.name for each in encoding.used]
    try:
        values = read(names)
    except TableError:
        values, refusals = _one_by_one(read, names)
        if not values:  # the table is at fault, rather than a column
            raise
    typed = dict(zip((n for n in names if n not in refusals), values, strict=True))
    size = len(values[0])
    found = []
    for k, column in enumerate(encoding.used):
        own = Comparison(column.name, "number", predictor.profile, k, np.full(size, np.nan))
        if column.name in refusals:
            found.append(replace(own, refusal=refusals[column.name]))
        else:
            found.append(_described(own, column, typed[column.name]))
    features = None
    if not refusals:
        some = subsample(size, None, _PREDICTED_ROWS, np.random.default_rng(0))
        with suppress(ValueError):  # the model refuses them, as it does a missing exposure
            features = encoding.encode((each[some] for each in values), len(some), ignore_unseen)
    return _drift(model, found, features, n_rows)


def _sample(shape: tuple[int, int]) -> Array:
    return subsample(shape[0], None, rows_to_check(shape[1]), np.random.default_rng(0))


def _one_by_one(read: ColumnReader, names: list[str]) -> tuple[list[pl.Series], dict[str, str]]:
    values, refusals = [], {}
    for name in names:
        try:
            values += read([name])
        except TableError as error:
            refusals[name] = f"it cannot be read as in training: {error}".rstrip(".")
    return values, refusals


def _described(own: Comparison, column: Any, values: pl.Series) -> Comparison:
    own = replace(own, cells=numbers_of(column, values))
    if isinstance(column, CategoryColumn):
        unseen = values.filter(np.isinf(own.cells)).cast(pl.String).value_counts(name="")
        unseen = unseen.filter(pl.nth(1) >= _NAMED_ROWS)
        unseen = unseen.sort(pl.nth(1), pl.nth(0), descending=[True, False])
        levels = column.levels[: n_named(column)]
        return replace(own, kind="category", levels=levels, new_levels=unseen.to_series().to_list())
    if isinstance(column, TextColumn):
        return replace(own, kind="text", spell=lambda length: f"{length:,.0f} characters")
    if isinstance(column, DateColumn):
        return replace(own, kind=column.kinds[0], spell=partial(_moment, column.trend))
    return own


def _moment(is_date: bool, days: float) -> str:
    day, _, time = str(np.datetime64(round(np.clip(days, -1e6, 1e6) * 24) * 60, "m")).partition("T")
    return day if is_date else time


def _drift(model: Any, found: list[Comparison], features: Array | None, n_rows: int) -> Drift:
    stages = list(stages_of(model))
    is_ours = all(isinstance(each, Estimator) for each in stages) and hasattr(model, "predict")
    features = features if is_ours and features is not None and len(features) else None
    shares = _importances(model, stages[0], features) if is_ours else {}
    found.sort(key=lambda each: (not each.finding, -shares.get(each.name, 0), -each.movement.psi))
    outputs = None if features is None else _predictions(stages, features[:_PREDICTED_ROWS])
    importance = {each.name: shares.get(each.name, 0.0 if shares else None) for each in found}
    report = {
        "drifted": [each.name for each in found if each.finding],
        "rows": n_rows,
        "columns": [each.report() | {"importance": importance[each.name]} for each in found],
        "predictions": outputs and outputs.report(),
    }
    return Drift(report, [*filter(None, [outputs]), *(each for each in found if each.finding)])


def _importances(model: Any, first: Any, features: Array | None) -> dict[str, float]:
    """Return the shares that a model kept or, failing that, those on some rows."""
    encoding = first._predictor.encoding
    kept = getattr(first, "report", {}).get("importances")
    if not kept and hasattr(first, "feature_importances_") and encoding:
        kept = encoding.shares(first.feature_importances_)
    if kept:  # they are the rate's, all of which an exposure multiplies
        columns = encoding.columns
        return kept | {each.name: 1.0 for each in columns if isinstance(each, ExposureColumn)}
    found = Explainer(model, 0, True)
    # New rows that have drifted would swell their own column's share.
    function = found.stages[0]._function
    rows = dense(function.background) if isinstance(function, Model | Hidden) else features
    if rows is None or is_outlier_detector(model) or not (count := rows_to_explain(found)):
        return {}
    shares = found.attribution(rows[:: 1 + len(rows) // count]).importances()
    return dict(zip(found.names, shares.tolist(), strict=True))


def _predictions(stages: list[Any], rows: Array) -> Comparison | None:
    if (profile := (last := stages[-1]._fitted()).output_profile) is None:
        return None
    for stage in (each for each in stages if each._fitted().function):
        rows = stage._function.outputs(rows, stage._workers().quiet())
    found = Comparison("predictions", "number", profile, 0, last.gist_of(rows)[:, 0].astype(float))
    if not isinstance(coding := last.output, ClassCoding) or coding.kind == "multilabel":
        return found
    if coding.kind != "binary":
        return replace(found, kind="category", levels=tuple(map(str, coding.classes)))
    name = f"probability of {coding.classes.tolist()[-1]}"
    return replace(
        found, name=name, spell=lambda s: f"{coding.probabilities(np.array([[s]]))[0, -1]:.2g}"
    )
