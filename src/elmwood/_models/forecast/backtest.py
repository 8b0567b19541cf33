"""The rolling backtest: learn once from the past, then forecast from each later origin in turn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._models.forecast.forecaster import fit_forecaster, forecast_columns
from elmwood._models.forecast.history import History
from elmwood._models.forecast.layout import SeriesLayout
from elmwood._models.forecast.panel import Panel
from elmwood._models.forecast.rows import LongRows
from elmwood._models.forecast.training import ForecastRequest
from elmwood._utils.types import Array

_LEVELS = (0.1, 0.5, 0.9)


def backtest(
    layout: SeriesLayout,
    rows: LongRows,
    request: ForecastRequest,
    n_windows: int,
    coverage: float,
    levels: Sequence[float],
    rng: np.random.Generator,
    workers: Workers,
) -> dict[str, Any]:
    """Return the scores, those of the seasonal naive forecast, and the forecasts."""
    notes, horizon, step = list[str](), request.horizon, layout.clock.step
    panel = Panel.of(rows, layout.clock, layout.gaps, horizon, notes)
    # One cut for all, so that no series teaches another its future.
    cut = int(panel.last.max()) - n_windows * horizon * step
    earlier = (rows.ticks <= cut + step // 2) & ~np.isnan(rows.values)
    if earlier.sum() < 3:
        raise ValueError(
            f"A backtest of {n_windows:,} windows of {horizon:,} steps leaves nothing to "
            f"learn from: the longest series has {panel.lengths.max():,} values. Ask for fewer."
        )
    learnt = fit_forecaster(layout, rows.take(earlier), request, rng, workers, [])
    first = panel.ends - np.rint((panel.last - cut) / step).astype(np.int64)
    origins = first[:, None] + horizon * np.arange(n_windows)
    series, which = np.nonzero((origins > panel.starts[:, None]) & (origins < panel.ends[:, None]))
    if unscored := len(panel.names) - len(set(series.tolist())):
        notes.append(
            f"{unscored:,} series lie wholly before or within those windows, and got no score."
        )
    windows = replace(learnt, panel=panel).windows(series, origins[series, which])
    has_errors = learnt.blend.quantiles is not None
    is_asked, levels = bool(levels), list(levels) or list(_LEVELS) * has_errors
    wanted = coverage if has_errors else None
    found = forecast_columns(learnt.blend, windows, wanted, levels, workers)
    truth, season = panel.values[windows.ahead], learnt.blend.design.seasons[0]
    plain = History.of(panel, layout.clock, None, season, 0)
    naive = replace(windows, history=plain).naive()["season"]
    pasts = zip(panel.starts, np.maximum(first, panel.starts), strict=True)
    scales = np.array([_naive_error(panel.values[a:b], season) for a, b in pasts])[series, None]
    inside = pinball = covered = None
    if has_errors:
        inside = _mean(0 * truth + ((found["lower"] <= truth) & (truth <= found["upper"])))
        errors = {level: truth - found[f"quantile_{level:g}"] for level in levels}
        pinball = _mean(np.array([each * (level - (each < 0)) for level, each in errors.items()]))
        covered = [_mean(0 * each + (each <= 0)) for each in errors.values()]
    ticks = panel.ticks(series[:, None], windows.ahead, step)
    columns = {
        "actual": truth,
        **{k: v for k, v in found.items() if is_asked or "quantile" not in k},
        "seasonal_naive": naive,
    }
    return {
        "windows": n_windows,
        "horizon": horizon,
        "series": len(panel.names) - unscored,
        "rows": int((~np.isnan(truth)).sum()),
        "season": season,
        "lags": learnt.blend.design.lags,
        **_scores(found["prediction"], truth, scales),
        "pinball_loss": pinball,
        "quantiles": levels,
        "quantile_coverage": covered,
        "coverage": inside,
        "nominal_coverage": coverage,
        "baseline": _scores(naive, truth, scales),
        "notes": notes,
        "forecasts": layout.table([panel.names[k] for k in series.tolist()], ticks, columns),
    }


def _scores(forecasts: Array, truth: Array, scales: Array) -> dict[str, float | None]:
    errors, sizes = abs(forecasts - truth), abs(forecasts) + abs(truth)
    total, size = _mean(abs(truth)), float(np.nanmax(errors, initial=0)) or 1.0
    return {
        "mae": _mean(errors),
        "rmse": (_mean(np.square(errors / size)) or 0) ** 0.5 * size,
        "bias": _mean((forecasts - truth) / total) if total else None,
        "mase": _mean(errors / scales),
        "smape": _mean(200 * errors / np.where(sizes == 0, 1, sizes)),
        "mape": _mean(errors / np.where(truth == 0, np.nan, abs(truth))),
    }


def _naive_error(values: Array, season: int) -> float:
    return _mean(abs(values[season:] - values[:-season])) or np.nan


def _mean(values: Array) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
