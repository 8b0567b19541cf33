"""Pictures of models and their results. They need Matplotlib.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from elmwood._utils.inputs import as_targets, check_numeric_targets, find_missing
from elmwood._utils.labels import factorise_labels
from elmwood._utils.types import Array, Table

# Matplotlib is imported on use, so that `from elmwood import *` works without it.
if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "chain_trace",
    "confusion_matrix",
    "embedding",
    "penalty_path",
    "predicted_against_actual",
]

# Places in the "tab20" palette, the dark ones first. Grey is kept for rows with no colour.
_COLOURS = [k for k in (*range(0, 20, 2), *range(1, 20, 2)) if k // 2 != 7]
_GREY = "0.8"
_MOST_POINTS = 50_000
_MOST_CLASSES = 40
_MOST_COUNTED_CLASSES = 15
_LONGEST_LABEL = 40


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
    values = None if labels is None else _column(labels, len(points), "labels")
    ax = _axes(ax)
    ax.set(xlabel="component 1", ylabel=upright)
    if values is None:
        _scatter(ax, points)
    elif values.dtype.kind in "iuf" and len(np.unique(values[values == values])) > len(_COLOURS):
        known = np.isfinite(values)
        _scatter(ax, points[~known], color=_GREY)
        bar = ax.figure.colorbar(_scatter(ax, points[known], values[known], cmap="viridis"))
        bar.solids.set_alpha(1)  # type: ignore[union-attr]
    else:
        _scatter_classes(ax, points, values)
    return ax


def confusion_matrix(y_true: Table, y_pred: Table, *, ax: Axes | None = None) -> Axes:
    """Show how often each class is taken for each other.

    Shades are shares of the actual class, so that rare classes show too. Counts are written in
    for up to 15 classes. Past 40 classes, the rarest are pooled.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        The actual and the predicted labels.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from elmwood import plot
    >>> plot.confusion_matrix(["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"])
    <Axes: title={'center': 'accuracy 0.750'}, xlabel='predicted', ylabel='actual'>
    """
    n_rows = len(y_true)
    pair = [_column(y_true, n_rows, "y_true"), _column(y_pred, n_rows, "y_pred")]
    if find_missing(both := np.concatenate(pair, dtype=object)).any():
        raise ValueError("y_true or y_pred has missing values. Drop the rows that have no label.")
    classes, codes = factorise_labels(both)
    accuracy = np.mean(codes[:n_rows] == codes[n_rows:])
    names, codes = _commonest(classes, codes, _MOST_CLASSES)
    size = len(names)
    counts = sparse.coo_array((np.ones(n_rows, int), codes.reshape(2, -1)), (size, size)).toarray()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    side = np.clip(0.45 * size, 3.5, 8) + 0.06 * max(map(len, names))
    ax = _axes(ax, (side + 2, side + 0.8))
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, label="share of the actual class")
    style: dict[str, Any] = {"parse_math": False, "fontsize": np.clip(300 / size, 7, 10)}
    ax.set_yticks(range(size), names, **style)
    if size * max(map(len, names)) > 36:
        style |= {"rotation": 45 if size <= 20 else 90, "ha": "right", "va": "center"}
    ax.set_xticks(range(size), names, rotation_mode="anchor", **style)
    if size <= _MOST_COUNTED_CLASSES:
        points = 72 * min(ax.bbox.size) / ax.figure.dpi / size  # the side of a cell, roughly
        font = min(10, 1.3 * points / max(3, len(f"{counts.max():,}")))
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            text = f"{counts[row, column]:,}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=font)
    ax.set(xlabel="predicted", ylabel="actual", title=f"accuracy {accuracy:.3f}")
    return ax


def predicted_against_actual(y_true: Table, y_pred: Table, *, ax: Axes | None = None) -> Axes:
    """Scatter a regressor's predictions against the targets, with the line where they agree.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        The actual and the predicted values of one target.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from elmwood import plot
    >>> plot.predicted_against_actual([1, 2, 3, 4], [1.5, 1.5, 3.5, 3.5]).get_title()
    'RMSE 0.5, R² 0.800'
    """
    n_rows = len(y_true)
    actual = check_numeric_targets(_column(y_true, n_rows, "y_true"), n_rows)
    predicted = check_numeric_targets(_column(y_pred, n_rows, "y_pred"), n_rows)
    points = np.column_stack([actual, predicted]).astype(float)
    error = root_mean_squared_error(*points.T)
    title = f"RMSE {error:,.0f}" if 1e3 < error < 1e9 else f"RMSE {error:.4g}"
    if np.ptp(points[:, 0]):
        title += f", R² {r2_score(*points.T):.3f}"
    ax = _axes(ax, (5.2, 5.2))
    _scatter(ax, points)
    ends = [points.min(), points.max()]
    ax.plot(ends, ends, color="0.2", linewidth=1, linestyle="--")
    ax.set(xlabel="actual", ylabel="predicted", title=title, aspect="equal")
    return ax


def penalty_path(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the leave-one-out error of each candidate penalty, and mark the one chosen.

    Parameters
    ----------
    model : estimator
        Fitted with ``alpha="auto"`` or a list of candidates. It may end a pipeline.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from elmwood import ELMRegressor, plot
    >>> model = ELMRegressor(50, random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> plot.penalty_path(model).get_xscale()
    'log'
    """
    need = 'a model fitted with alpha="auto" or a list of candidates'
    model = _holder(model, "loo_errors_", f"penalty_path needs {need}")
    order = np.argsort(model.alphas_)
    alphas, errors = model.alphas_[order], model.loo_errors_[order]
    ax = _axes(ax)
    ax.plot(alphas, errors, ".-")
    ax.axvline(model.alpha_, color="0.2", linestyle="--", label=f"chosen: α = {model.alpha_:.3g}")
    if alphas[0] > 0:
        ax.set_xscale("log")
    elif alphas[-1] > 0:  # zero has no place on a logarithmic axis
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0][0])
    if errors.max() > 10 * errors.min() > 0:
        ax.set_yscale("log")
    ax.set(xlabel="penalty α", ylabel="leave-one-out mean squared error")
    ax.legend()
    return ax


def chain_trace(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the energy of each row that a Markov chain recorded, and their running mean.

    A mean that settles shows that the chain has mixed; flat runs show where it stuck.

    Parameters
    ----------
    model : MarkovSampler, MarkovELMClassifier or MarkovELMRegressor
        Fitted. It may end a pipeline.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from elmwood import MarkovSampler, plot
    >>> from elmwood.datasets import make_waveform
    >>> sampler = MarkovSampler(200, random_state=0).fit(*make_waveform(1000, random_state=0))
    >>> len(plot.chain_trace(sampler).lines[0].get_ydata())
    200
    """
    sampler = _holder(model, "energies_", "chain_trace needs a MarkovSampler or a Markov ELM")
    energies = sampler.energies_
    steps = np.arange(1, len(energies) + 1)
    ax = _axes(ax)
    ax.plot(steps, energies, linewidth=0.6, alpha=0.6, label="recorded row")
    ax.plot(steps, np.cumsum(energies) / steps, linewidth=2, label="running mean")
    title = (
        f"{sampler.acceptance_rate_:.0%} of proposals accepted, "
        f"effective size {sampler.effective_sample_size_:,.0f}"
    )
    ax.set(xlabel="step", ylabel="energy", title=title)
    ax.locator_params("x", integer=True)
    ax.legend(loc="upper right")
    return ax


def _axes(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Pictures need Matplotlib: pip install matplotlib") from error
    return pyplot.subplots(figsize=inches, layout="constrained")[1]


def _column(values: Table, n_rows: int, name: str) -> Array:
    if not n_rows or np.shape(values) not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must be one column, with a value for each of the {n_rows:,} rows and at least "
            f"one row; got the shape {np.shape(values)}."
        )
    return as_targets(values, n_rows).ravel()


def _holder(model: Any, attribute: str, need: str) -> Any:
    """Return the estimator that has an attribute, looking inside pipelines and wrappers."""
    if hasattr(model, "fit"):
        check_is_fitted(model)
    waiting = [model]
    for each in waiting:
        if hasattr(each, attribute):
            return each
        if isinstance(each, Pipeline):
            waiting.append(each[-1])
        waiting += [getattr(each, n) for n in ("estimator_", "sampler_") if hasattr(each, n)]
    raise ValueError(f"{need}; this {type(model).__name__} has no {attribute}.")


def _commonest(classes: Array, codes: Array, most: int) -> tuple[list[str], Array]:
    """Name the commonest classes in their own order, and pool any others in one more."""
    kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:most])
    places = np.full(len(classes), len(kept))
    places[kept] = np.arange(len(kept))
    names = [_shortened(str(label)) for label in classes[kept]]
    if pooled := len(classes) - len(kept):
        names.append(f"({pooled:,} more)")
    return names, places[codes]


def _shortened(label: str) -> str:
    half = _LONGEST_LABEL // 2  # long labels often differ only at the end
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def _scatter(ax: Axes, points: Array, colours: Array | None = None, **style: Any) -> Any:
    """Draw points smaller and fainter the more there are, shuffled so that no class hides one."""
    if not len(points):
        return None
    rows = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
    return ax.scatter(
        points[rows, 0],
        points[rows, 1],
        s=np.clip(500 / len(rows) ** 0.5, 2, 30),
        c=None if colours is None else colours[rows],
        alpha=float(np.clip(50 / len(rows) ** 0.5, 0.3, 0.9)),
        linewidths=0,
        rasterized=len(rows) > 5000,
        **style,
    )


def _scatter_classes(ax: Axes, points: Array, labels: Array) -> None:
    from matplotlib import colormaps
    from matplotlib.lines import Line2D

    known = ~find_missing(labels)
    names, codes = _commonest(*factorise_labels(labels[known]), len(_COLOURS))
    colours = [*colormaps["tab20"](_COLOURS), (0.55, 0.55, 0.55, 1.0)][: len(names)]
    _scatter(ax, points[~known], color=_GREY)  # beneath the others, which may be few
    _scatter(ax, points[known], np.array(colours)[codes])
    entries = [*zip(names, colours, strict=True), *[("(no label)", _GREY)] * (not known.all())]
    legend = ax.legend(
        [Line2D([], [], marker="o", linestyle="", color=colour) for _, colour in entries],
        ["?"] * len(entries),  # some versions of Matplotlib drop labels that start with "_"
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="medium" if len(entries) <= 12 else "small",
    )
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)
