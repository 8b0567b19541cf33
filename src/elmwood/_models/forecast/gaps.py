"""What a time with no row means, and a time with several."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from elmwood._models.forecast.clock import Clock
from elmwood._models.forecast.rows import LongRows, called, spelled
from elmwood._utils.options import check_choice
from elmwood._utils.types import Array

_MANY_ABSENT, _MANY_REPEATS = 0.1, 0.05  # shares of the times, beyond which a wrong guess shows
_FEWEST = 4  # times, below which it does not
_SMALL = 0.1  # the share of the values that are 1 or 2, in counts that are sometimes 0
_FEW_RETURNS = 0.02  # of the total; a series with more is one of gains and losses


@dataclass(frozen=True)
class Gaps:
    """An absent row is a "zero" or one to "fill". Repeated times give their "sum" or "mean"."""

    absent: str = "fill"
    repeats: str = "mean"

    @classmethod
    def check(cls, absent: Any, repeats: Any) -> Self:
        """Check the parameters."""
        absent = check_choice("absent", absent, ("auto", "zero", "fill"))
        return cls(absent, check_choice("repeats", repeats, ("auto", "sum", "mean")))

    def settled(self, rows: LongRows, step: int) -> "Gaps":
        """Decide each "auto" from these rows, or ask where it matters and they cannot tell."""
        if "auto" not in (self.absent, self.repeats):
            return self
        order = np.lexsort((rows.ticks, rows.codes))
        is_same = np.diff(rows.codes[order]) == 0
        steps = np.rint(np.diff(rows.ticks[order]) / step)[is_same]
        # One long gap is an outage or a stray time, and no sign of days without sales.
        n_times, n_gaps = len(rows.ticks) - (steps == 0).sum(), (steps > 1).sum()
        n_repeats = np.count_nonzero(np.diff(steps == 0, prepend=False) & (steps == 0))
        values = rows.values[~np.isnan(rows.values)]
        are_counts = (
            len(values) and not (values % 1).any() and np.isin(values, (1, 2)).mean() >= _SMALL
        )
        are_sales = len(values) and values.all() and (values > 0).mean() > 0.9  # less a few returns
        absent, repeats = self.absent, self.repeats
        if absent == "auto":
            absent = "zero" if are_counts and are_sales and n_gaps else "fill"
            if absent == "fill" and are_sales and n_gaps > max(_FEWEST, _MANY_ABSENT * n_times):
                raise ValueError(
                    f"Times are skipped at {n_gaps:,} places, and no value is zero. If a time "
                    'with no row had none, use absent="zero". If its value is unknown, use '
                    'absent="fill".'
                )
        if repeats == "auto":
            # As many rows at every time are more likely several series, which need a name.
            sizes = np.diff(np.flatnonzero(np.append(steps, 1)), prepend=-1)
            repeats = "sum" if are_counts and are_sales and np.ptp(sizes) else "mean"
            if repeats == "mean" and n_repeats > max(_FEWEST, _MANY_REPEATS * n_times):
                repeated = rows.codes[order][1:][is_same][steps == 0]
                who = called(rows.names[int(np.bincount(repeated).argmax())])
                raise ValueError(
                    f"{who} has several values at many times. "
                    "If a column tells them apart, name it in series. If they add up, "
                    'as order lines do, use repeats="sum". If they measure one thing, use '
                    'repeats="mean".'
                )
        return Gaps(absent, repeats)

    def without_returns(self, values: Array) -> int:
        """Make zero, in place, the few totals of sales that returns made negative. Count them."""
        if not (count := int((is_negative := values < 0).sum())):
            return 0
        are_sales = self.absent == "zero" or self.repeats == "sum"
        are_sales |= not np.nansum(values % 1) and (values == 0).sum() > 10 * count
        if not are_sales or -values[is_negative].sum() > _FEW_RETURNS * np.nansum(abs(values)):
            return 0
        values[is_negative] = 0
        return count

    def require_no_late_jump(self, rows: LongRows, clock: Clock) -> None:
        """Refuse to take for zeros a long silence of every series, just before the last rows.

        It is more likely a mistyped date or a skipped file, and would ruin every forecast.
        """
        if self.absent != "zero":
            return
        is_given = ~np.isnan(rows.values)
        times, sold = np.unique(rows.ticks[is_given]), np.unique(rows.ticks[abs(rows.values) > 0])
        empty, quiet = (np.rint(np.diff(each) / clock.step) - 1 for each in (times, sold))
        n_after = np.arange(len(empty), 0, -1)
        for k in np.flatnonzero((empty > max(7, clock.steps_a_week)) & (empty > 4 * n_after)):
            runs = quiet[sold[1:] <= times[k]]
            share = (runs.sum() + 1) / (runs.sum() + len(runs) + 2)  # of steps with no sale
            is_unusual = empty[k] > 2 * runs.max(initial=0) and share ** empty[k] < 1e-6
            if is_unusual and times[k + 1] in sold:
                ticks = np.array([times[k], times[k + 1], times[k + 1] - clock.step])
                before, after, eve = map(spelled, clock.times(ticks))
                raise ValueError(
                    f"No series has a row between {before} and {after}. Correct a mistyped time, "
                    f"or add the rows that are missing. If all were truly zero, say so by a row "
                    f"with the value 0 at {eve}."
                )
