"""Telling from the target whether to classify or to regress, and saying why."""

import re

import numpy as np
import polars as pl

from elmwood._tabular.encoding import is_row_number
from elmwood._tabular.names import TableError, listed

FEW_NUMBERS = 10  # whole numbers with so few values are taken for classes
_COULD_BE_CLASSES = 100
_ENOUGH_ROWS = 20
_NAMES_CLASSES = re.compile(r"(?i)class|label|type|categ|group|grade|stat(e|us)|code|segment|stage")
_NAMES_COUNTS = re.compile(r"(?i)(?<!dis)count(?!r|y)|claim|number|quantity|qty|^(n|nb|num)[ _.]")


def choose_task(values: pl.Series, spelled: pl.Series, wanted: str | None) -> tuple[str, str]:
    """Return the task and the reason, for a target read as `values` and as it is `spelled`."""
    name, numeric = values.name, values.dtype.is_numeric()
    known = (values if numeric else spelled).drop_nulls()
    if known.is_empty():
        raise TableError(f"The target {name!r} is empty in every row. Choose another --target.")
    count = known.n_unique()
    if count == 1:
        only = f"{known[0]:.15g}" if numeric else known[0]
        raise TableError(
            f"The target {name!r} has only one value, {listed([only])}, so there is nothing to "
            "learn. Choose another --target."
        )
    if wanted == "regression" and not numeric:
        raise TableError(
            f"Regression needs numbers, but the target {name!r} holds "
            f"{listed(known.unique(maintain_order=True), 3)}."
        )
    if values.dtype.is_temporal() and not wanted:
        raise TableError(
            f"The target {name!r} holds dates or times. Turn them into numbers, or use "
            "--task classification."
        )
    if not numeric and len(known) >= _ENOUGH_ROWS and count > 0.6 * len(known):
        raise TableError(
            f"The target {name!r} has {count:,} different values in {len(known):,} rows, as an "
            "identifier would, so it cannot be learnt as classes. Choose another --target."
        )
    if wanted:
        return wanted, "as asked"
    if not numeric:
        return "classification", "because it holds labels, not amounts"
    if is_row_number(name, known):
        raise TableError(
            f"The target {name!r} is an identifier: it numbers the rows. Choose another --target, "
            "or insist with --task regression."
        )
    return _task_of_numbers(known, count)


def _task_of_numbers(known: pl.Series, count: int) -> tuple[str, str]:
    if count == 2:
        return "classification", "because it has two values"
    if not (known % 1 == 0).all():
        return "regression", "because it holds numbers with fractions"
    found = f"because it holds {count:,} different whole numbers"
    if count <= min(FEW_NUMBERS, len(known) / 2):
        if _are_counts(known):
            return "regression", (
                "because its whole numbers look like counts. If they are classes, use "
                "--task classification"
            )
        return "classification", (
            f"{found}, and up to {FEW_NUMBERS} count as classes. "
            "If they are amounts or grades, use --task regression"
        )
    if count > _COULD_BE_CLASSES:
        return "regression", found
    rule = f"more than {FEW_NUMBERS} count as amounts" if count > FEW_NUMBERS else "few repeat"
    return "regression", f"{found}, and {rule}. If they are classes, use --task classification"


def _are_counts(known: pl.Series) -> bool:
    """Tell counts from the codes of classes, by their name or else by their histogram.

    Counts start at zero, have one peak, and then thin out. With few values, so may classes.
    """
    values = known.to_numpy()
    if values.min() < 0 or _NAMES_CLASSES.search(known.name):
        return False
    if _NAMES_COUNTS.search(known.name):
        return True
    if values.min() > 1 or values.max() > _COULD_BE_CLASSES:
        return False
    sizes = np.bincount((values - values.min()).astype(int))
    peak = sizes.argmax()
    rises = np.diff(np.sqrt(sizes)) * np.where(np.arange(len(sizes) - 1) < peak, -1, 1)
    if (rises > 2).any() or sizes[-1] > sizes[peak] / 6:  # a root's standard error is a half
        return False
    if values.min() == 0 and np.count_nonzero(sizes) > 4:
        return True
    if values.min() == 1 and peak:  # as ratings are
        return False
    raise TableError(
        f"The target {known.name!r} holds whole numbers from {values.min():g} to {values.max():g}, "
        "which may be counts or classes. Say which with --task regression or --task classification."
    )
