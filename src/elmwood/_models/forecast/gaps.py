"""What a time with no row means, and a time with several."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from elmwood._models.forecast.rows import LongRows, called
from elmwood._utils.options import check_choice

_MANY_ABSENT, _MANY_REPEATS = 0.1, 0.05  # shares of the times, beyond which a wrong guess shows
_FEWEST = 4  # times, below which it does not
_SMALL = 0.1  # the share of the values that are 1 or 2, in counts that are sometimes 0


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
