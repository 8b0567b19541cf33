"""Reading a table of series for a forecaster, and showing what it finds."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import elmwood
from elmwood._io.tables.writer import format_of
from elmwood._report.wording import grid
from elmwood._tabular.cells import category_keys
from elmwood._tabular.names import listed
from elmwood._tabular.options import Note
from elmwood._tabular.table import OpenTable
from elmwood._utils.memory import require_memory
from elmwood._utils.text import short_number
from elmwood._utils.types import Array
from elmwood._workflow.dataset import find_all

Roles = dict[str, Any]  # the forecaster's parameters that name columns


def loaded(path: Path, given: dict[str, Any]) -> Any:
    """Open a forecaster. Flags may repeat its settings, but not change them."""
    if not isinstance(model := elmwood.load(path), elmwood.ELMForecaster):
        raise ValueError(f"{path} is not a forecaster. Use it with elmwood predict.")
    own = columns_of(model) | {"horizon": model._state.blend.design.horizon}
    own |= {"lags": model.lags_, "season": model.season_}
    if other := [name for name, value in given.items() if value != own[name]]:
        raise ValueError(f"The model's --{other[0]} is {own[other[0]]!r}. Leave that flag out.")
    return model


def columns_of(model: Any) -> Roles:
    """Return the columns that a fitted forecaster reads."""
    layout = model._state.layout
    known = list(layout.known.names) if layout.known else None
    return {"target": layout.target, "time": layout.time, "series": layout.series, "known": known}


def found(table: OpenTable, given: Roles) -> Roles:
    """Return the columns that the flags name, as the table spells them."""
    roles: Roles = {name: table.find(given[name]) for name in given.keys() - {"known"}}
    roles["known"] = list(find_all(table, given.get("known", ()))) or None
    others = [name for name in table.names if name not in _named(roles)]
    if "target" not in roles and len(others) != 1:
        raise ValueError(f"Say which column to forecast with --target, among {listed(others)}.")
    return {"target": others[0] if others else None, "time": None, "series": None} | roles


def read(table: OpenTable, roles: Roles, notes: list[Note]) -> pl.DataFrame:
    """Return the typed columns. A series' name keeps its spelling, and midnights become dates."""
    names = {table.find(name): name for name in _named(roles)}
    require_memory(
        120.0 * table.n_rows * len(names),
        f"Forecasting from {table.n_rows:,} rows",
        "Split the table.",
    )
    exact = [table.find(roles["series"])] if roles["series"] else []
    coded = [name for name in table.categorical if names.get(name) in (roles["known"] or ())]
    schema = table.learn(
        drop=[name for name in table.names if name not in names], text=exact + coded
    )
    chunk = table.read(schema, exact)
    frame = chunk.values.with_columns(chunk.exact[n].str.replace_all(r"\s+", " ") for n in exact)
    frame = frame.cast(dict.fromkeys(coded, pl.Categorical)).rename(names)
    notes += _alike(frame[roles["series"]]) if roles["series"] else []
    if (time := roles["time"]) and frame[time].dtype == pl.Datetime:
        if (frame[time].dt.truncate("1d") == frame[time]).all():
            frame = frame.with_columns(pl.col(time).dt.date())
    elif not time and len(table.names) > len(names):
        _require_rising(table, frame, roles["series"], chunk.lines)
        text = "With no --time, the rows are taken to be in order and evenly spaced."
        notes.append(Note(text, warning=True))
    return frame


def _require_rising(
    table: OpenTable, frame: pl.DataFrame, series: str | None, lines: Array
) -> None:
    """Refuse rows that every column of dates shows to be out of order."""
    others = table.glance([name for name in table.names if name not in frame.columns], lines)
    if others is None or not (dates := others.select(pl.col(pl.Datetime))).width:
        return
    steps = pl.all().diff().over(frame[series]) if series else pl.all().diff()
    if all(dates.select((steps.to_physical() < 0).any()).row(0)):
        name = dates.columns[0]
        raise ValueError(f"The rows are not in rising order of {name!r}. Give --time {name!r}.")


def forecasts_of(model: Any, coverage: float | None) -> pl.DataFrame:
    """Return a long table, whatever the model was fitted on."""
    state = model._state
    state = replace(state, layout=replace(state.layout, container="polars"))
    return state.forecast(coverage, model._workers().quiet())


def for_file(forecasts: pl.DataFrame, path: Path | None) -> pl.DataFrame:
    """Spell times without their empty microseconds, and leave unknown values empty."""
    forecasts = forecasts.fill_nan(None)
    if format_of(path) in ("parquet", "xlsx"):
        return forecasts
    moments = (name for name, kind in forecasts.schema.items() if kind == pl.Datetime)
    zoned = {name: getattr(forecasts.schema[name], "time_zone", None) for name in moments}
    return forecasts.with_columns(
        pl.col(name).dt.to_string("%Y-%m-%d %H:%M:%S%.f" + "%:z" * bool(zone))
        for name, zone in zoned.items()
    )


def draw(model: Any, frame: pl.DataFrame, forecasts: pl.DataFrame, roles: Roles, axes: Any) -> None:
    """Draw the first series, after the past that the table or a loaded model has."""
    if model:
        panel, layout = model._state.panel, replace(model._state.layout, container="polars")
        slots = np.arange(panel.starts[0], panel.ends[0])[None]
        ticks = panel.ticks(np.zeros((1, 1), int), slots, layout.clock.step)
        frame = layout.table(panel.names[:1], ticks, {layout.target: panel.values[slots]})
    names = {name: roles[name] for name in ("time", "series", "target")}
    elmwood.plot.forecast(frame, forecasts, **names, ax=axes)


def score_lines(scores: dict[str, Any]) -> list[str]:
    """Set a backtest's scores beside the seasonal naive forecast's."""
    rows = [("", "forecast", f"seasonal naive ({scores['season']:,})")]
    for key, title in (
        ("mae", "MAE"),
        ("mase", "MASE"),
        ("smape", "sMAPE, %"),
        ("mape", "MAPE, %"),
    ):
        pair, unit = (scores[key], scores["baseline"][key]), 100 if key == "mape" else 1
        rows.append((title, *("-" if each is None else short_number(unit * each) for each in pair)))  # type: ignore[arg-type]
    title = "Backtest: {windows:,} windows of {horizon:,} steps, {series:,} series, {rows:,} values"
    lines = [title.format(**scores), *grid(rows)]
    if scores["coverage"] is not None:
        share = f"{100 * scores['nominal_coverage']:g}%"
        lines += ["", f"The {share} intervals hold {scores['coverage']:.1%} of the values."]
    return lines + scores["notes"]


def _alike(names: pl.Series) -> list[Note]:
    """Warn of names that may be one series, typed twice. They may as well be two codes."""
    spellings = names.drop_nulls().unique(maintain_order=True)
    keys = category_keys(spellings).str.strip_chars_end(".,")
    alike = spellings.filter(keys.is_duplicated() & keys.is_not_null()).to_list()
    text = f"{listed(alike)} count as separate series. If they are not, spell them alike."
    return [Note(text, warning=True)] if alike else []


def _named(roles: Roles) -> list[str]:
    names = (roles.get("target"), roles.get("time"), roles.get("series"), *(roles["known"] or ()))
    return [name for name in names if name is not None]
