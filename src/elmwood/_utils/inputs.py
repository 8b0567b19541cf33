"""Checking what users pass as rows, targets and weights."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_array, validate_data

from elmwood._utils.lazy import collected
from elmwood._utils.matrices import dense
from elmwood._utils.memory import CACHE_BYTES
from elmwood._utils.types import Array, Matrix, Table

_TEXT_TYPES = (nw.String, nw.Categorical, nw.Enum)
_FILL_THEM = (
    "Fill the missing values first, for instance with elmwood.TableEncoder, or drop those rows."
)
_ENCODE_TEXT = "Encode text and dates as numbers first, for instance with elmwood.TableEncoder."


def check_rows(estimator: Any, X: Table, *, reset: bool, finite: bool = True) -> Matrix:
    """Return X as a numeric array or CSR matrix, copying only what must be converted.

    With `reset` the estimator learns the number and names of the columns; otherwise X must match.
    """
    # One row is predicted in less time than a full check takes.
    if not reset and _is_plain_match(estimator, X):
        rows = X
    elif not reset and (records := as_records(X)):
        rows = _from_records(records, getattr(estimator, "feature_names_in_", None))
    else:
        if text := text_columns(X := collected(X)):
            raise ValueError(
                f"X must hold numbers, but the columns {text[:10]} do not. {_ENCODE_TEXT}"
            )
        X = _in_label_order(estimator, X, reset)
        try:
            rows = validate_data(
                estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False
            )
            rows = rows.astype(float) if rows.dtype.kind == "O" else rows  # a list with None in it
        except ValueError as error:
            if "string" in str(error):
                raise ValueError(f"X must hold numbers, but: {error}. {_ENCODE_TEXT}") from None
            raise
        if rows.dtype.kind not in "biuf":
            raise ValueError(f"X must hold numbers, not {rows.dtype}. {_ENCODE_TEXT}")
        if np.ma.is_masked(X):
            raise ValueError(f"X has masked values. {_FILL_THEM}")
    if finite:
        require_finite(rows, "X", _FILL_THEM, getattr(estimator, "feature_names_in_", None))
    return rows


def _in_label_order(estimator: Any, X: Table, reset: bool) -> Table:
    """Match a frame's columns by labels such as integers, which scikit-learn passes over."""
    columns = X.columns.tolist() if nw.dependencies.is_pandas_like_dataframe(X) else []
    labels = [] if any(isinstance(each, str) for each in columns) else list(map(str, columns))
    if reset:
        vars(estimator).pop("_column_labels", None)
        if labels:
            estimator._column_labels = labels
    known = getattr(estimator, "_column_labels", labels)
    if labels == known or len(labels) != len(known):  # a wrong number is refused later
        return X
    places = {label: place for place, label in enumerate(labels)}
    if len(places) == len(labels) and places.keys() == set(known):
        return X.iloc[:, [places[label] for label in known]]
    new, old = next(pair for pair in zip(labels, known, strict=True) if pair[0] != pair[1])
    raise ValueError(
        f"X has the column {new} where the model was fitted with {old}. Give it the labels of "
        "training or, to take its columns in order, pass X.to_numpy()."
    )


def as_records(table: Table) -> Sequence[Mapping[Any, Any]]:
    """Return the rows of a dict, which is one row or holds columns, or of a list of dicts.

    Any other table has none.
    """
    if isinstance(table, list | tuple):
        return table if all(isinstance(row, Mapping) for row in table) else ()
    if not isinstance(table, Mapping) or sparse.issparse(table):
        return ()
    if not table or not all(np.ndim(cells) for cells in table.values()):
        return [table]
    if len(set(map(len, table.values()))) > 1:
        raise ValueError("The columns of X differ in length. Fill the short ones with None.")
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _from_records(records: Sequence[Mapping[Any, Any]], names: Array | None) -> Array:
    if names is None:
        raise ValueError("This model was fitted without column names, so X must be an array.")
    try:
        return np.array(
            [
                [np.nan if row[name] is None else float(row[name]) for name in names]
                for row in records
            ]
        )
    except KeyError as name:
        raise ValueError(f"A row of X has no {name}, which the model needs.") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must hold numbers, but: {error}. {_ENCODE_TEXT}") from None


def surely_finite(values: Array) -> bool:
    """Rule out NaN and infinity without a large copy. A sum that overflows also gives False."""
    if values.dtype.kind != "f":
        return True
    if values.nbytes <= CACHE_BYTES:
        return bool(np.isfinite(values).all())
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(values.sum()))


def require_finite(
    values: Matrix,
    name: str,
    remedy: str = _FILL_THEM,
    columns: Any = None,
    row_numbers: Array | None = None,
) -> None:
    """Raise an error that says where the first NaN or infinity is, if there is one."""
    if surely_finite(values.data if sparse.issparse(values) else values):
        return
    step = max(1, 2**20 // (values.shape[1] if values.ndim > 1 else 1))
    count, first = 0, ""
    for start in range(0, values.shape[0], step):
        places = np.argwhere(~np.isfinite(dense(values[start : start + step])))
        count += len(places)
        if len(places) and not first:
            row, *column = places[0].tolist()
            first = f"row {start + row if row_numbers is None else row_numbers[start + row]}"
            if column:
                first += f", column {column[0] if columns is None else str(columns[column[0]])!r}"
    if count:
        places_text = "1 place" if count == 1 else f"{count:,} places"
        raise ValueError(
            f"{name} contains NaN or infinity in {places_text}, the first at {first} "
            f"(counting from 0). {remedy}"
        )


def as_targets(y: Table, n_rows: int, *, one_column: bool = False) -> Array:
    """Return y as an array with one entry, or one row of entries, for each row of X."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = np.asarray(dense(y))
    if values.dtype.kind in "US" and isinstance(y, list | tuple):
        mixed = np.array(y, dtype=object)  # NumPy would spell a NaN among strings as "nan"
        values = values if all(isinstance(each, str | bytes) for each in mixed.flat) else mixed
    if values.ndim not in (1, 2) or (values.size == 0 and len(values)):
        raise ValueError(f"y must be a column or a table of columns; got the shape {values.shape}.")
    if len(values) != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows and y has {len(values):,}: inconsistent numbers of samples. "
            "Give one target for each row."
        )
    if one_column and values.ndim == 2 and values.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples,), for example using ravel().",
            DataConversionWarning,
            stacklevel=2,
        )
        return values.ravel()
    return values


def find_missing(values: Array) -> Array:
    """Mark the entries that are None, NaN or pandas' NA."""
    if values.dtype.kind == "O":
        return np.fromiter(map(_is_missing, values.flat), bool, values.size).reshape(values.shape)
    return values != values


def check_numeric_targets(y: Table, n_rows: int) -> Array:
    """Return the targets of a regression."""
    values = as_targets(y, n_rows)
    if values.dtype.kind in "OUS":
        try:
            values = np.where(find_missing(values), np.nan, values.astype(object)).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"y must hold numbers, but: {error}. Use a classifier.") from None
    if values.dtype.kind not in "biuf":
        raise ValueError(f"y must hold real numbers, not {values.dtype}.")
    require_finite(values, "y", "Drop the rows that have no target.")
    return values


def check_weights(sample_weight: Table, n_rows: int) -> Array | None:
    """Return one weight a row, or None if none were given."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, dtype=float, ensure_2d=False, ensure_all_finite=False)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must hold one number for each of the {n_rows:,} rows; "
            f"got the shape {weights.shape}."
        )
    require_finite(weights, "sample_weight", "Give such rows the weight 0 to leave them out.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; row {weights.argmin()} is.")
    if not weights.any():
        raise ValueError("Every sample weight is zero; at least one must be positive.")
    return weights


def check_batch_weights(sample_weight: Table, n_rows: int) -> Array | None:
    """Check weights, which in one batch of many may all be zero."""
    if sample_weight is not None and np.shape(sample_weight) in ((), (n_rows,)):
        weights = np.asarray(sample_weight)
        if weights.dtype.kind in "biuf" and not weights.any():
            return np.zeros(n_rows)
    return check_weights(sample_weight, n_rows)


def unit_of_weights(weights: Array | None) -> float:
    """Return a power of two that brings the largest weight within about 1e±75. Usually it is 1."""
    exponent = 0 if weights is None else math.frexp(weights.max(initial=0))[1]
    return 2.0 ** (250 * int(exponent / 250))


def _is_missing(value: object) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA has no truth value
        return True


def _is_plain_match(estimator: Any, X: Table) -> bool:
    return (
        type(X) is np.ndarray
        and X.dtype.kind == "f"
        and X.shape[1:] == (estimator.n_features_in_,)
        and len(X) > 0
        and not hasattr(estimator, "feature_names_in_")
    )


def text_columns(X: Table) -> list[str]:
    """Return the names of a data frame's columns of text, categories and dates."""
    if not nw.dependencies.is_into_dataframe(X):
        return []
    schema = nw.from_native(X, eager_only=True).schema
    return [name for name, kind in schema.items() if kind in _TEXT_TYPES or kind.is_temporal()]
