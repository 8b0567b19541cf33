"""Reading a table of series for a forecaster, and showing what it finds."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

import elmwood
from elmwood._io.tables.writer import format_of
from elmwood._models.forecast.panel import Panel
from elmwood._models.forecast.rows import spelled
from elmwood._models.forecast.tables import WIDE_TIME
from elmwood._report.wording import grid
from elmwood._tabular.cells import category_keys
from elmwood._tabular.names import fold, listed
from elmwood._tabular.options import Note
from elmwood._tabular.periods import form_of, holds_times, period_columns, starts_of
from elmwood._tabular.table import OpenTable
from elmwood._utils.memory import require_memory
from elmwood._utils.text import short_number
from elmwood._utils.types import Array
from elmwood._workflow.dataset import find_all
from elmwood.plot._forecasts import draw_series

Roles = dict[str, Any]  # the forecaster's parameters that name columns
_LISTS = ("known", "static")
_DRAWN, _MOST_SEARCHED = 4, 100  # series, and columns for the times


def loaded(path: Path, given: dict[str, Any]) -> Any:
    """Open a forecaster. Flags may repeat its settings, but not change them."""
    if not isinstance(model := elmwood.load(path), elmwood.ELMForecaster):
        raise ValueError(f"{path} is not a forecaster. Use it with elmwood predict.")
    own = columns_of(model) | {"horizon": model._state.blend.design.horizon}
    own |= {"lags": model.lags_, "season": model.season_, "holidays": model.holidays}
    own |= vars(model._state.layout.gaps)
    if other := [name for name, value in given.items() if value != own[name]]:
        raise ValueError(f"The model's --{other[0]} is {own[other[0]]!r}. Leave that flag out.")
    return model


def described(model: Any) -> str:
    """Return the summary, and say what the forecasts are and where they start."""
    state = model._state
    kind = "means" if state.blend.design.for_means else "medians"
    last = spelled(state.layout.clock.times(state.panel.last.max(keepdims=True))[0])
    return f"{model.summary()}. It forecasts {kind}, after the values up to {last}."


def columns_of(model: Any) -> Roles:
    """Return the columns that a fitted forecaster reads."""
    layout = model._state.layout
    lists = {name: getattr(layout, name) for name in _LISTS}
    roles = {"target": layout.target, "time": layout.time, "series": layout.series}
    return roles | {name: each and list(each.names) for name, each in lists.items()}


def found(table: OpenTable, given: Roles) -> Roles:
    """Return the columns that the flags name, as the table spells them."""
    roles: Roles = dict.fromkeys(("target", "time", "series"))
    roles |= {name: list(find_all(table, given.get(name, ()))) or None for name in _LISTS}
    if "time" not in given and period_columns(table.names):
        if "target" in given or roles["known"]:
            raise ValueError(
                "This table has a column for each period. Leave out --target and --known."
            )
        return roles | {"series": given.get("series") and table.find(given["series"])}
    roles |= {name: table.find(given[name]) for name in given.keys() - set(_LISTS)}
    others = [name for name in table.names if name not in _named(roles)]
    if not roles["target"] and len(others) != 1:
        raise ValueError(f"Say which column to forecast with --target, among {listed(others)}.")
    return roles | {"target": roles["target"] or others[0]}


def read(
    table: OpenTable, roles: Roles, keeps_labels: bool, notes: list[Note]
) -> tuple[pl.DataFrame, str | None]:
    """Return the typed columns and the times' format. Names and periods keep their spelling."""
    if not {*map(fold, roles["static"] or ())} & {*map(fold, table.names)}:
        roles = roles | {"static": None}  # a loaded model remembers them
    across = period_columns(table.names) if roles["time"] in (None, WIDE_TIME) else []
    wanted = _named(roles)
    if across:  # the library makes them long
        wanted = _named(roles | {"target": None, "time": None}) if roles["series"] else []
        wanted += [n for k, n in enumerate(table.names) if k in across or not roles["series"]]
    names = {table.find(name): name for name in wanted}
    size, job = 120.0 * table.n_rows * len(names), f"Forecasting from {table.n_rows:,} rows"
    require_memory(size, job, "Split the table.")
    series = [table.find(roles["series"])] if roles["series"] else []
    time = table.find(roles["time"]) if roles["time"] and not across else None
    labels = [time] if time and keeps_labels and form_of(table.head([time])[time]) else []
    features = [*(roles["known"] or ()), *(roles["static"] or ())]
    coded = [name for name in table.categorical if names.get(name) in features]
    schema = table.learn(None, set(table.names) - set(names), series + labels + coded)
    # Times with a zone stay text, so that the model knows it when later ones have none.
    exact = series + labels + [c.name for c in schema.columns if c.name == time and c.zone]
    chunk = table.read(schema, exact)
    frame = chunk.values.with_columns(chunk.exact[n].str.replace_all(r"\s+", " ") for n in exact)
    frame = frame.with_columns(_digits_as_numbers(frame[name]) for name in labels)
    notes += _alike(frame[series[0]]) if series else []
    is_moment = time and frame[time].dtype == pl.Datetime
    if time and is_moment and (frame[time].dt.truncate("1d") == frame[time]).all():
        frame = frame.with_columns(frame[time].dt.date())
    if not (time or across) and len(table.names) > len(names):
        _require_rising(table, frame, next(iter(series), None), chunk.lines)
        text = "With no --time, the rows are taken to be in order and evenly spaced."
        notes.append(Note(text, warning=True))
    form = next((each.date_format for each in schema.columns if each.name == time), None)
    return frame.cast(dict.fromkeys(coded, pl.Categorical)).rename(names), form


def fitted(model: Any, frame: pl.DataFrame, date_format: str | None) -> Any:
    """Fit a forecaster to a file's columns, so that it reads later files' dates alike."""
    state = model.fit(frame)._state
    state = replace(state, layout=state.layout.with_date_format(date_format))
    return model._hold(state, []).set_params(verbose=False)


def _require_rising(
    table: OpenTable, frame: pl.DataFrame, series: str | None, lines: Array
) -> None:
    """Refuse rows that every column of dates or periods shows to be out of order."""
    others = [name for name in table.names if name not in frame.columns]
    typed = table.glance(others, lines)
    times = {} if typed is None else {c.name: c for c in typed if c.dtype == pl.Datetime}
    for cells in table.head(others[:_MOST_SEARCHED]):
        cells = cells.drop_nulls()[: len(frame)]
        if holds_times(_digits_as_numbers(cells)) and (form := form_of(cells)):
            times[cells.name] = pl.Series(starts_of(cells, form))

    def falls(cells: pl.Series) -> bool:
        steps = pl.first().diff().over(frame[series][: len(cells)]) if series else pl.first().diff()
        return bool(cells.to_frame().select((steps.to_physical() < 0).any()).item())

    if times and all(map(falls, times.values())):
        name = next(iter(times))
        raise ValueError(f"The rows are not in rising order of {name!r}. Give --time {name!r}.")


def _digits_as_numbers(cells: pl.Series) -> pl.Series:
    numbers = cells.str.strip_suffix(".0").cast(pl.Int64, strict=False)
    return numbers if numbers.count() == cells.count() else cells


def forecasts_of(model: Any, coverage: float | None, levels: Sequence[float]) -> pl.DataFrame:
    """Return a long table, whatever the model was fitted on."""
    state = model._state
    state = replace(state, layout=replace(state.layout, container="polars"))
    return state.forecast(coverage, model._workers().quiet(), levels)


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


def draw(
    model: Any, past: pl.DataFrame | None, forecasts: pl.DataFrame, chosen: Sequence[str], axes: Any
) -> None:
    """Draw the chosen series, or the first few, after their past: by default, the model's own."""
    if past is None:
        panel, layout = model._state.panel, model._state.layout
    else:
        layout, rows = model._layout(past)
        panel = Panel.of(rows, layout.clock, layout.gaps, 0, [])
    given = forecasts[layout.series].unique(maintain_order=True) if layout.series else [None]
    by_text = {str(name): name for name in given}
    if unknown := [name for name in chosen if name not in by_text]:
        raise ValueError(f"There is no series {unknown[0]!r} to draw, among {listed(by_text)}.")
    names, figure = [by_text[n] for n in chosen] or list(given[:_DRAWN]), axes.figure
    axes.remove()
    figure.set_figheight(max(4, 2.2 * len(names)))
    for name, ax in zip(names, figure.subplots(len(names), squeeze=False)[:, 0], strict=True):
        own = forecasts.filter(forecasts[layout.series] == name) if layout.series else forecasts
        draw_series(ax, layout, panel, panel.names.index(name), own)
        (key := ax.get_legend()).remove()
    labels = [each.get_text() for each in key.get_texts()]
    figure.legend(key.legend_handles, labels, loc="outside lower center", ncols=4, frameon=False)


def score_lines(scores: dict[str, Any]) -> list[str]:
    """Set a backtest's scores beside the seasonal naive forecast's."""
    naive = f"seasonal naive ({scores['season']:,})" if scores["season"] > 1 else "naive"
    rows = [("", "forecast", naive)]
    for key, title in (
        ("mae", "MAE"),
        ("rmse", "RMSE"),
        ("bias", "bias, % too high"),
        ("mase", "MASE"),
        ("smape", "sMAPE, %"),
        ("mape", "MAPE, %"),
    ):
        pair, unit = (scores[key], scores["baseline"][key]), 100 if key in ("mape", "bias") else 1
        rows.append((title, *("-" if each is None else short_number(unit * each) for each in pair)))  # type: ignore[arg-type]
    title = "Backtest: {windows:,} windows of {horizon:,} steps, {series:,} series, {rows:,} values"
    lines = [title.format(**scores), *grid(rows)]
    if scores["coverage"] is not None:
        share = f"{100 * scores['nominal_coverage']:g}%"
        lines += ["", f"The {share} intervals hold {scores['coverage']:.1%} of the values."]
        pairs = zip(scores["quantiles"], scores["quantile_coverage"], strict=True)
        lines += [f"The {level:g} quantile covers {share:.1%} of them." for level, share in pairs]
        levels, loss = ", ".join(map("{:g}".format, scores["quantiles"])), scores["pinball_loss"]
        lines.append(f"The pinball loss at {levels} is {short_number(loss)}.")
    return lines + scores["notes"]


def _alike(names: pl.Series) -> list[Note]:
    """Warn of names that may be one series, typed twice. They may as well be two codes."""
    spellings = names.drop_nulls().unique(maintain_order=True)
    keys = category_keys(spellings).str.strip_chars_end(".,")
    alike = spellings.filter(keys.is_duplicated() & keys.is_not_null()).to_list()
    text = f"{listed(alike)} count as separate series. If they are not, spell them alike."
    return [Note(text, warning=True)] if alike else []


def _named(roles: Roles) -> list[str]:
    lists = (name for role in _LISTS for name in roles[role] or ())
    return [n for n in (roles["target"], roles["time"], roles["series"], *lists) if n is not None]
