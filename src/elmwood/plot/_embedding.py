"""The picture of an embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from elmwood._utils.inputs import find_missing
from elmwood._utils.labels import factorise_labels
from elmwood._utils.types import Array, Table
from elmwood.plot._canvas import axes_or_new, commonest, legend, one_column, scatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Places in the "tab20" palette, the dark ones first. Grey is kept for rows with no colour.
_COLOURS = [k for k in (*range(0, 20, 2), *range(1, 20, 2)) if k // 2 != 7]
_GREY = "0.8"


def embedding(points: Table, labels: Table = None, *, ax: Axes | None = None) -> Axes:
    """Scatter the first two coordinates of an embedding.

    Parameters
    ----------
    points : array-like of shape (n_rows, n_components)
        What `transform` returned. A single coordinate is drawn against the row number.
    labels : array-like of shape (n_rows,), optional
        Classes, of which the 18 commonest get a colour, or numbers, which get a colour bar if more
        than 18 differ. Missing values are grey.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from elmwood import SpectralRegression, plot
    >>> X, y = load_wine(return_X_y=True)
    >>> ax = plot.embedding(SpectralRegression(random_state=0).fit_transform(X, y), y)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['0', '1', '2']
    """
    points = np.asarray(points, dtype=float)
    if points.ndim not in (1, 2) or not points.size:
        raise ValueError(f"points must be a table of coordinates; got the shape {points.shape}.")
    points, upright = points.reshape(len(points), -1), "component 2"
    if points.shape[1] == 1:
        points, upright = np.column_stack([points, np.arange(len(points))]), "row"
    values = None if labels is None else one_column(labels, len(points), "labels")
    ax = axes_or_new(ax)
    ax.set(xlabel="component 1", ylabel=upright)
    if values is None:
        scatter(ax, points)
    elif values.dtype.kind in "iuf" and len(np.unique(values[values == values])) > len(_COLOURS):
        known = np.isfinite(values)
        scatter(ax, points[~known], color=_GREY)
        bar = ax.figure.colorbar(scatter(ax, points[known], values[known], cmap="viridis"))
        bar.solids.set_alpha(1)  # type: ignore[union-attr]
    else:
        _scatter_classes(ax, points, values)
    return ax


def _scatter_classes(ax: Axes, points: Array, labels: Array) -> None:
    from matplotlib import colormaps
    from matplotlib.lines import Line2D

    known = ~find_missing(labels)
    names, codes = commonest(*factorise_labels(labels[known]), len(_COLOURS))
    colours = [*colormaps["tab20"](_COLOURS), (0.55, 0.55, 0.55, 1.0)][: len(names)]
    scatter(ax, points[~known], color=_GREY)  # beneath the others, which may be few
    scatter(ax, points[known], np.array(colours)[codes])
    entries = [*zip(names, colours, strict=True), *[("(no label)", _GREY)] * (not known.all())]
    legend(
        ax,
        [Line2D([], [], marker="o", linestyle="", color=colour) for _, colour in entries],
        [name for name, _ in entries],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize="medium" if len(entries) <= 12 else "small",
    )
