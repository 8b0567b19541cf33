"""Pictures of bins of rows, from which no single row can be read."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from elmwood._utils.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BIN_ROWS = 10  # the fewest, unless there are no more


def bins_of(values: Array, most: int) -> Array:
    """Give each value's bin. The bins rise, are about equally full, and split no ties."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) <= most and counts.min() >= BIN_ROWS:
        return places
    size, ends, cuts = max(BIN_ROWS, len(values) // most), counts.cumsum(), [0]
    least = max(BIN_ROWS, size / 2)  # in the last bin
    while (k := ends.searchsorted(cuts[-1] + size)) < len(ends) and len(values) - ends[k] >= least:
        cuts.append(ends[k])
    return np.searchsorted(cuts[1:], ends)[places]


def binned_curve(ax: Axes, along: Array, values: Array, colour: str = "C0") -> None:
    """Draw each bin's mean, and a band that holds the middle 80% of its rows."""
    bins = bins_of(along, 20)
    members = [bins == k for k in range(bins.max() + 1)]
    middles, means = ([each[rows].mean() for rows in members] for each in (along, values))
    low, high = np.transpose([np.quantile(values[rows], [0.1, 0.9]) for rows in members])
    ax.fill_between(middles, low, high, color=colour, alpha=0.2, linewidth=0)
    ax.plot(middles, means, "o-", color=colour, markersize=4)
