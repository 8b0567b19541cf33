"""Checking class labels, and weighting rows by their class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood._utils.inputs import as_targets, find_missing, require_finite
from elmwood._utils.options import check_number, did_you_mean
from elmwood._utils.types import Array, Table

MAX_CLASSES = 10_000  # each class is an output, and the Gram matrix holds every pair of outputs


@dataclass(frozen=True, eq=False)
class Labels:
    """The sorted classes and, for each row, its class's position or a row of 0/1 indicators."""

    classes: Array
    codes: Array

    @property
    def multilabel(self) -> bool:
        return self.codes.ndim == 2


def check_labels(y: Table, n_rows: int, *, multilabel: bool = False, at_least: int = 2) -> Labels:
    """Read class labels of any type or, if allowed, a matrix of indicators."""
    values = as_targets(y, n_rows, one_column=True)
    require_finite(values, "y", "Drop the rows that have no label.")
    if values.dtype.kind == "O" and (missing := find_missing(values)).any():
        raise ValueError(
            f"y is None or NaN in {missing.sum():,} rows. Drop the rows with no label."
        )
    if values.ndim == 2:
        if multilabel and ((values == 0) | (values == 1)).all():
            return Labels(np.arange(values.shape[1]), values)
        allowed = ", or a matrix of 0s and 1s for multi-label data" if multilabel else ""
        raise ValueError(
            f"y should be a 1d array of labels{allowed}; got the shape {values.shape}. "
            "For several class columns, use sklearn.multioutput.MultiOutputClassifier."
        )
    classes, codes = factorise_labels(values)
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError(
            "Unknown label type: continuous. y holds fractions, so it is not a set of classes. "
            "Use a regressor, or turn the labels into text."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y holds {len(classes):,} different labels, and the limit is {MAX_CLASSES:,} classes. "
            "If they are amounts, use a regressor; an identifier cannot be a target."
        )
    if len(classes) < at_least:
        raise ValueError(
            f"y holds only one class, {classes.tolist()[0]!r}. At least two classes are needed."
        )
    return Labels(classes, codes)


def looks_continuous(values: Array) -> bool:
    """Tell amounts from class numbers: they have fractions, or many values that occur only once."""
    if values.dtype.kind not in "iuf":
        return False
    distinct, counts = np.unique(values[:: 1 + len(values) // 100_000], return_counts=True)
    scattered = len(distinct) > 50 and np.mean(counts == 1) > 0.25
    return bool(scattered or (distinct != np.round(distinct)).any())


def factorise_labels(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values and each entry's position among them."""
    if values.dtype.kind == "O":
        distinct = set(values.tolist())
        texts = sum(isinstance(each, str) for each in distinct)
        if 0 < texts < len(distinct):
            raise ValueError(
                "y mixes text and numbers. Make every label text, or every one a number."
            )
        classes = np.array(sorted(distinct), dtype=object if texts else None)
        places = {label: k for k, label in enumerate(classes.tolist())}
        return classes, np.fromiter(map(places.get, values), np.intp, len(values))
    if len(values) == 1:  # as a stream gives
        return values.copy(), np.zeros(1, np.intp)
    # A sample nearly always shows every class, and saves sorting millions of labels.
    classes = np.unique(values[:: max(1, len(values) // 10_000)])
    codes = np.searchsorted(classes, values)
    if (missed := classes.take(codes, mode="clip") != values).any():
        classes = np.union1d(classes, values[missed])
        codes = np.searchsorted(classes, values)
    return classes, codes


def apply_class_weight(class_weight: Any, labels: Labels, weights: Array | None) -> Array | None:
    """Return the rows' weights, each multiplied by that of its class."""
    if class_weight is None:
        return weights
    product = np.ones(len(labels.codes)) if weights is None else weights
    columns, classes = [labels.codes], labels.classes.tolist()
    if labels.multilabel:  # each label's absence and presence are then the two classes
        columns, classes = list(labels.codes.T.astype(np.intp)), [0, 1]
    for codes in columns:
        totals = np.bincount(codes, weights, minlength=len(classes))
        product = product * weights_by_class(class_weight, classes, totals)[codes]
    if not product.any():
        raise ValueError("class_weight gives every row the weight zero; one must be positive.")
    return product


def apply_class_weight_to_batch(
    class_weight: Any, labels: Labels, weights: Array | None
) -> Array | None:
    """Do the same for one batch among many."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        raise ValueError(
            'class_weight="balanced" needs every row at once. Give a dict from class to '
            "weight; sklearn.utils.class_weight.compute_class_weight makes one from a sample."
        )
    if weights is not None and not weights.any():
        return weights
    if isinstance(class_weight, Mapping) and not labels.multilabel:
        # A batch may lack some of the classes named, or hold only those of no weight.
        own = (class_weight.get(label, 1) for label in labels.classes.tolist())
        factors = np.array([check_number("each class_weight", w, at_least=0) for w in own])
        return factors[labels.codes] * (1 if weights is None else weights)
    return apply_class_weight(class_weight, labels, weights)


def weights_by_class(class_weight: Any, classes: list[Any], totals: Array) -> Array:
    """Return the factor of each class, given the total weight of its rows."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f'class_weight must be None, "balanced" or a dict from class to weight; '
            f"got {class_weight!r}.{did_you_mean(class_weight, ['balanced'])}"
        )
    unknown = [label for label in class_weight if label not in classes]
    # A fold of a cross-validation may lack a class, so only a likely slip is refused.
    if unknown and any(label not in class_weight for label in classes):
        raise ValueError(
            f"class_weight names {unknown[0]!r}, which is not among the classes "
            f"{classes[:20]}.{did_you_mean(unknown[0], classes)}"
        )
    return np.array(
        [check_number("each class_weight", class_weight.get(c, 1), at_least=0) for c in classes]
    )


def check_partial_labels(y: Table, n_rows: int, unlabeled: Any) -> Labels:
    """Read labels of which some are None, NaN or `unlabeled`. Those rows get the position −1."""
    values = as_targets(y, n_rows, one_column=True)
    if values.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels; got the shape {values.shape}.")
    known = ~find_missing(values)
    if unlabeled is not None:
        _refuse_wrapped_marker(values, unlabeled)
        # A list such as ["cat", -1] may have become text on its way here.
        marker = str(unlabeled) if values.dtype.kind == "U" else unlabeled
        known[known] = values[known] != marker
        if values.dtype.kind == "O":  # as has a column that pandas read from a file
            known[known] = values[known] != str(unlabeled)
    if not known.any():
        raise ValueError("No row of y has a label. Label at least one row in each of two classes.")
    if values.dtype.kind == "f":
        require_finite(np.where(known, values, 0), "y", "Mark rows that have no label with NaN.")
    labels = check_labels(values[known], int(known.sum()))
    codes = np.full(n_rows, -1)
    codes[known] = labels.codes
    return Labels(labels.classes, codes)


def _refuse_wrapped_marker(values: Array, unlabeled: Any) -> None:
    """NumPy silently turns −1 into the largest number of an unsigned type."""
    wraps = values.dtype.kind == "u" and unlabeled == -1
    if wraps and (top := np.iinfo(values.dtype).max) in values:
        raise ValueError(
            f"y is of the type {values.dtype}, in which -1 becomes {top}. If {top} means no label, "
            f"pass unlabeled={top}; if it is a class, pass unlabeled=None."
        )
