"""The schema of a fitted forecaster."""

from collections import ChainMap
from typing import Any

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._io.model_files.fields import (
    COUNT,
    FLAG,
    TEXT,
    ArrayOf,
    Field,
    ListOf,
    Maybe,
    OneOf,
    Record,
    Resized,
    Sizes,
    choice,
    number,
    whole,
)
from elmwood._io.model_files.records import COLUMNS, ERROR_QUANTILES, LAYER, ZONE, ridge_of
from elmwood._io.model_files.stacks import EFFECTS
from elmwood._models.forecast.clock import DAY
from elmwood._models.forecast.windows import FORMS, LOCAL, NAIVE
from elmwood._tabular import periods

_MOST_TICKS = 2**62  # or microseconds, which is within the dates of NumPy and Polars
_WHOLE = whole("a whole number", 1 - _MOST_TICKS, _MOST_TICKS - 1)
_STEPS = whole("a number of steps", 1, 10_000)
_NAME = Field("a series' name", lambda each: each is None or type(each) in (int, str))


def _apart(_: Sizes) -> Sizes:
    """Give a record sizes, such as its columns, of its own."""
    return ChainMap()


_CLOCK = Record(
    "_models.forecast.clock:Clock",
    {
        "kind": choice("number", "moment", "month", "business", "open"),
        "step": _WHOLE,
        "offset": _WHOLE,
        "zone": Maybe(ZONE),
        "slots": ListOf(COUNT),
        "by_days": FLAG,
    },
    optional=("slots", "by_days"),
    rule=lambda each, _: (
        each.step > 0
        and each.zone != ""
        and (each.kind != "open" or (each.slots and (np.diff([*each.slots, 7 * DAY]) > 0).all()))
    ),
)
_LAYOUT = Record(
    "_models.forecast.layout:SeriesLayout",
    {
        "container": choice("array", "pandas", "polars"),
        "target": TEXT,
        "time": Maybe(TEXT),
        "series": Maybe(TEXT),
        "known": Maybe(Resized(OneOf(columns=COLUMNS), _apart)),
        "clock": _CLOCK,
        "in_days": FLAG,
        "static": Maybe(Resized(OneOf(columns=COLUMNS), _apart)),
        "gaps": Record(
            "_models.forecast.gaps:Gaps",
            {"absent": choice("zero", "fill"), "repeats": choice("sum", "mean")},
        ),
        "form": Maybe(choice(*periods.FORMS)),
        "in_digits": FLAG,
        "frequency": Maybe(TEXT),
        "date_format": Maybe(TEXT),
        "zone": Maybe(ZONE),
    },
    optional=("static", "gaps", "form", "in_digits", "frequency", "zone", "date_format"),
)
_DESIGN = Record(
    "_models.forecast.windows:WindowPlan",
    {
        "horizon": _STEPS,
        "lags": _STEPS,
        "seasons": ListOf(_STEPS, empty=False),
        "span": COUNT,
        "known_scale": ArrayOf(2, "known"),
        "members": Maybe(ListOf(choice(*FORMS, "by_step", *NAIVE, *LOCAL), "experts", empty=False)),
        "spike": number(0),
        "country": Maybe(TEXT),
        "cycle": whole("a number of steps", 0, 10_000),
        "least_level": number(0),
        "known_positive": ListOf(FLAG),
        "counts_own": FLAG,
    },
    optional=(
        "members",
        "spike",
        "country",
        "cycle",
        "least_level",
        "known_positive",
        "counts_own",
    ),
    rule=lambda each, _: each.known_scale[1].all(),
)
_CALENDAR = Record(
    "_models.forecast.calendar:CalendarEffects",
    {
        "country": Maybe(TEXT),
        "events": ListOf(TEXT, "events"),
        "effects": ArrayOf("events"),
        "names": ListOf(_NAME, "loaded"),
        "loadings": ArrayOf("loaded"),
    },
)
_BLEND = Record(
    "_models.forecast.blend:Blend",
    {
        "design": _DESIGN,
        "models": ListOf(Resized(ridge_of(OneOf(layer=LAYER)), _apart)),
        "priors": ArrayOf("experts"),
        "trust": number(0, 100),
        "quantiles": Maybe(ArrayOf(199, "steps")),
        # The forecast that checks the whole shows whether it has the columns that this reads.
        "by_step": Maybe(Resized(EFFECTS, lambda _: ChainMap({"columns": 2**31, "outputs": 1}))),
        "calendar": Maybe(_CALENDAR),
        "law": Maybe(ERROR_QUANTILES),
    },
    optional=("by_step", "calendar", "law"),
    rule=lambda each, sizes: (
        sizes.get("steps", each.design.horizon) == each.design.horizon
        and all(model.n_outputs == each.design.horizon for model in each.models)
        and len(each.models) == len(set(each.members) & set(FORMS))
        and (not each.law or (each.law.means is not None and len(each.law.table) == 199))
    ),
)
_PANEL = Record(
    "_models.forecast.panel:Panel",
    {
        "names": ListOf(_NAME, "series", empty=False),
        **{name: ArrayOf("series", kinds="i") for name in ("starts", "ends", "last")},
        "values": ArrayOf("slots", finite=False),
        "known": ArrayOf("slots", "known", finite=False),
        "static": Maybe(ArrayOf("series", "static")),
    },
    optional=("static",),
    rule=lambda each, sizes: (
        len(set(each.names)) == sizes["series"] and len(set(map(type, each.names))) == 1
    ),
)


def _times_fit(clock: Any, panel: Any, horizon: int) -> bool:
    farthest = abs(panel.last.astype(float)).max()
    if clock.kind == "number":
        return farthest <= _MOST_TICKS
    n_steps = farthest / clock.step + panel.lengths.max() + horizon
    return n_steps * clock.length + abs(clock.offset) < _MOST_TICKS


def _forecaster_fits(state: Any, _: Sizes) -> bool:
    panel, design, known = state.panel, state.blend.design, state.layout.known
    edges = np.append(panel.starts, len(panel.values))
    if not (
        edges[0] == 0
        and (panel.starts < panel.ends).all()
        and (edges[1:] == panel.ends + design.horizon).all()
        and np.isfinite(panel.values[panel.starts]).all()
        and _times_fit(state.layout.clock, panel, design.horizon)
        and panel.known.shape[1]
        == design.known_scale.shape[1]
        == (len(known.sources) if known else 0)
    ):
        return False
    # The layers' widths follow from much else, so the surest check is one forecast.
    first = state.windows(np.zeros(1, int), panel.ends[:1])
    return bool(np.isfinite(state.blend.forecast(first, (), Workers())).all())


FORECASTER: Record = Record(
    "_models.forecast.forecaster:Forecaster",
    {"layout": _LAYOUT, "blend": _BLEND, "panel": _PANEL},
    rule=_forecaster_fits,
)
