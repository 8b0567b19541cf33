"""Pictures of predictions beside the truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.metrics import (
    precision_recall_curve,
    r2_score,
    roc_auc_score,
    roc_curve,
    root_mean_squared_error,
)

from elmwood._utils.inputs import check_numeric_targets, find_missing
from elmwood._utils.labels import factorise_labels
from elmwood._utils.types import Array, Table
from elmwood.plot._bins import binned_curve, bins_of
from elmwood.plot._canvas import (
    axes_or_new,
    commonest,
    legend,
    one_column,
    plain_numbers,
    scatter,
    shortened,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 40
_MOST_COUNTED_CLASSES = 15
_REFERENCE: dict[str, Any] = {"color": "0.2", "linewidth": 1, "linestyle": "--"}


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
    pair = [one_column(y_true, n_rows, "y_true"), one_column(y_pred, n_rows, "y_pred")]
    if find_missing(both := np.concatenate(pair, dtype=object)).any():
        raise ValueError("y_true or y_pred has missing values. Drop the rows that have no label.")
    classes, codes = factorise_labels(both)
    accuracy = np.mean(codes[:n_rows] == codes[n_rows:])
    names, codes = commonest(classes, codes, _MOST_CLASSES)
    size = len(names)
    counts = sparse.coo_array((np.ones(n_rows, int), codes.reshape(2, -1)), (size, size)).toarray()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    side = np.clip(0.45 * size, 3.5, 8) + 0.06 * max(map(len, names))
    ax = axes_or_new(ax, (side + 2, side + 0.8))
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
    actual = check_numeric_targets(one_column(y_true, n_rows, "y_true"), n_rows)
    predicted = check_numeric_targets(one_column(y_pred, n_rows, "y_pred"), n_rows)
    points = np.column_stack([actual, predicted]).astype(float)
    error = root_mean_squared_error(*points.T)
    title = f"RMSE {error:,.0f}" if 1e3 < error < 1e9 else f"RMSE {error:.4g}"
    if np.ptp(points[:, 0]):
        title += f", R² {r2_score(*points.T):.3f}"
    ax = axes_or_new(ax, (5.2, 5.2))
    scatter(ax, points)
    ends = [points.min(), points.max()]
    ax.plot(ends, ends, **_REFERENCE)
    plain_numbers(ax.xaxis, ax.yaxis)
    ax.set(xlabel="actual", ylabel="predicted", title=title, aspect="equal")
    return ax


def binned_predictions(actual: Array, predicted: Array, ax: Axes) -> None:
    """Draw the targets in bins of the predictions, with the line where they agree."""
    binned_curve(ax, predicted, actual)
    ends = ax.dataLim.intervalx.copy()
    ax.plot(ends, ends, **_REFERENCE)
    ax.set(xlabel="predicted", ylabel="actual")
    plain_numbers(ax.xaxis, ax.yaxis)


def residuals(actual: Array, predicted: Array, ax: Axes) -> None:
    """Draw the errors in bins of the predictions."""
    binned_curve(ax, predicted, actual - predicted)
    ax.axhline(0, **_REFERENCE)
    ax.set(xlabel="predicted", ylabel="actual − predicted")
    plain_numbers(ax.xaxis, ax.yaxis)


def roc(classes: dict[str, tuple[Array, Array]], weights: Array | None, ax: Axes) -> None:
    """Draw each class's ROC curve, given which rows are of it and their probabilities."""
    lines, names = [], []
    for name, (truth, probabilities) in classes.items():
        # A step for each row would give away the rows' classes, in order of their probabilities.
        alarms, hits, _ = roc_curve(truth, bins_of(probabilities, 200), sample_weight=weights)
        lines += ax.plot(alarms, hits, linewidth=2)
        area = roc_auc_score(truth, probabilities, sample_weight=weights)
        names.append(f"{shortened(name)}: AUC {area:.3f}")
    ax.plot([0, 1], [0, 1], **_REFERENCE)
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    legend(ax, lines, names, loc="lower right")


def precision_recall(
    name: str, truth: Array, probabilities: Array, weights: Array | None, ax: Axes
) -> None:
    """Draw a class's precision against its recall, in bins of rows as `roc` does."""
    precision, recall, _ = precision_recall_curve(
        truth, bins_of(probabilities, 500), sample_weight=weights
    )
    lines = ax.plot(recall[:-1], precision[:-1], linewidth=2)
    lines.append(ax.axhline(np.average(truth, weights=weights), **_REFERENCE))
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    legend(ax, lines, [shortened(name), "chance"], loc="best")


def lift(deciles: Sequence[Mapping[str, float]], ax: Axes) -> None:
    """Draw the actual and the expected rate in each bin of the predictions."""
    places = range(1, len(deciles) + 1)
    actual, expected = ([each[name] for each in deciles] for name in ("actual", "expected"))
    marks = [
        ax.bar(places, actual, color="#9db8d2"),
        *ax.plot(places, expected, "o-", color="#c8553d"),
    ]
    ax.set(xlabel="rows in order of their predicted rate", ylabel="rate", xticks=places)
    legend(ax, marks, ["actual", "expected"], loc="upper left")
    plain_numbers(ax.yaxis)


def calibration(classes: dict[str, tuple[Array, Array]], weights: Array | None, ax: Axes) -> None:
    """Draw how often each class comes true, in groups of rows of like probability."""
    lines = []
    for truth, probabilities in classes.values():
        groups = bins_of(probabilities, int(np.clip(len(truth) // 40, 2, 10)))
        mass = np.ones(len(truth)) if weights is None else weights
        total, said, found = (
            np.bincount(groups, mass * each) for each in (1, probabilities, truth)
        )
        lines += ax.plot(*(each[total > 0] / total[total > 0] for each in (said, found)), "o-")
    top = max(np.max(line.get_xydata()) for line in lines)
    ax.plot([0, top], [0, top], **_REFERENCE)
    ax.set(xlabel="predicted probability", ylabel="share that came true")
    legend(ax, lines, list(map(shortened, classes)), loc="upper left")
