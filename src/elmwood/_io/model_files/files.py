"""Saving and loading models."""

import io
import os
from pathlib import Path
from textwrap import shorten
from typing import Any

from elmwood._io.model_files.container import ModelFileError, read_contents, write_contents
from elmwood._io.model_files.estimators import read_model, write_model
from elmwood._utils.files import write_atomically
from elmwood._utils.options import check_flag

# What Python, NumPy and the constructors raise when handed the wrong kind of value.
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    StopIteration,
    TypeError,
    ValueError,
)


def save(model: Any, path: str | os.PathLike[str], *, resumable: bool = True) -> None:
    """Write a model to one file of JSON and arrays, with no pickle in it.

    The file appears whole or not at all, so a failure leaves any earlier one as it was. Unless
    the model has ``store_rows=True``, attributes with an entry for each training row are left out.

    Parameters
    ----------
    model : estimator
        Any of elmwood's estimators, or a scikit-learn `Pipeline` of them.
    path : str or path
        Where to write. The usual ending is ``.elm``.
    resumable : bool, default=True
        Whether to keep what `partial_fit` needs to carry on, chiefly the Gram matrix. Without it
        the file is much smaller, and predicts the same.

    Raises
    ------
    TypeError
        If the model holds a callable, or an estimator from another library.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_iris
    >>> import elmwood
    >>> X, y = load_iris(return_X_y=True)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     elmwood.save(elmwood.ELMClassifier(random_state=0).fit(X, y), f"{folder}/iris.elm")
    ...     elmwood.load(f"{folder}/iris.elm").predict(X[::50])
    array([0, 1, 2])
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("The model comes first and the path second: save(model, path).")
    contents = write_model(model, check_flag("resumable", resumable))
    try:
        read_model(contents)
    except _MALFORMED as error:  # such as a parameter that was set to nonsense after the fit
        raise ValueError(f"Cannot save the model, since it would not load: {error}") from None
    with write_atomically(path) as file:
        write_contents(contents, file)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save`, or the command, wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    estimator
        A model that gives the same outputs as the one that was saved.

    Raises
    ------
    ValueError
        If the file is not a model, is cut short or altered, or has a newer format.

    Examples
    --------
    >>> import tempfile
    >>> import elmwood
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     elmwood.save(elmwood.ELMRegressor(50).fit([[0], [1]], [0, 1]), f"{folder}/line.elm")
    ...     elmwood.load(f"{folder}/line.elm")
    ELMRegressor(n_neurons=50)
    """
    with Path(path).open("rb") as file:
        try:
            source = file if file.seekable() else io.BytesIO(file.read())
            if (contents := read_contents(source)).version == 1:
                from elmwood._io.model_files.legacy import format1  # it imports every model

                contents = write_model(format1.read_format1(contents), resumable=True)
            return read_model(contents)
        except ModelFileError as error:
            cause = str(error)
        except _MALFORMED as error:
            detail = f"{error} is missing" if isinstance(error, KeyError) else error
            cause = f"it is malformed: {detail}"
    printable = "".join(each if each.isprintable() else " " for each in cause[:1000])
    raise ModelFileError(f"Cannot load {os.fspath(path)}: {shorten(printable, 250).rstrip('.')}.")
