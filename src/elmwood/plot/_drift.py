"""A picture of one column's bins, in training and in new rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from elmwood._utils.types import Array
from elmwood.plot._canvas import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def paired_shares(name: str, bins: list[str], shares: Array, ax: Axes) -> None:
    """Draw two bars for each bin."""
    from matplotlib.ticker import PercentFormatter

    places = np.arange(len(bins))
    ax.barh(places - 0.2, shares[0], 0.4, color="0.7", label="training")
    ax.barh(places + 0.2, shares[1], 0.4, color="#2f6690", label="new rows")
    ax.set_yticks(places, map(shortened, bins), parse_math=False)
    ax.set_ylim(len(bins) - 0.4, -0.6)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("share of rows")
    ax.set_title(shortened(name), parse_math=False, loc="left", pad=22)
    ax.legend(
        frameon=False,
        ncols=2,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderpad=0,
        borderaxespad=0.2,
    )
