"""The five UCI data sets of the Markov paper, as two-class tasks with its split sizes."""

import os
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets

from elmwood._utils.options import check_choice, make_rng
from elmwood._utils.types import Array
from elmwood.datasets.waveform import make_waveform


class Task(NamedTuple):
    """Training and test rows with labels of ±1, and a note of where they came from.

    Examples
    --------
    >>> Task._fields
    ('X_train', 'y_train', 'X_test', 'y_test', 'source')
    """

    X_train: Array
    y_train: Array
    X_test: Array
    y_test: Array
    source: str


class _Source(NamedTuple):
    file: str
    openml_id: int | None
    n_columns: int  # the last so many are used, which drops Abalone's sex and any row number
    n_train: int
    n_test: int
    positive: Callable[[Array], Array]  # of the labels as text


_SOURCES = {
    "waveform": _Source("waveform.data", None, 21, 2500, 2500, lambda y: y == "0"),
    "abalone": _Source("abalone.data", 183, 7, 3133, 1044, lambda y: y.astype(float) >= 10),
    "magic": _Source("magic04.data", 1120, 10, 9510, 9510, lambda y: y == "g"),
    "letter": _Source("letter-recognition.data", 6, 16, 15_000, 5000, lambda y: y <= "M"),
    "shuttle": _Source("shuttle.tst", 40685, 9, 10_000, 4500, lambda y: y == "1"),
}

MARKOV_TASKS = tuple(_SOURCES)


def load_markov_task(
    name: str, *, data_folder: str | os.PathLike[str] | None = None, random_state: Any = 0
) -> Task:
    """Load one of the Markov paper's data sets, shuffled and split.

    The paper does not say how it made the labels binary. These readings come closest to its
    figures: Waveform's class 0, Abalone's 10 rings or more (without the sex column), Magic's gamma
    rays, the letters A to M, and Shuttle's class 1 (on the 14,500 rows of its test file).

    Parameters
    ----------
    name : {"waveform", "abalone", "magic", "letter", "shuttle"}
        The data set.
    data_folder : path, optional
        A folder that holds UCI's files, directly or under ``uci/``. By default it is named by the
        environment variable ``ELMWOOD_DATA``. Without either, the data comes from OpenML.
        Waveform is generated unless its file is there.
    random_state : int, RandomState or Generator, default=0
        Decides the split.

    Returns
    -------
    Task

    Raises
    ------
    FileNotFoundError
        If the data is neither in the folder nor to be fetched. The message says where to put it.

    Examples
    --------
    >>> load_markov_task("waveform").X_train.shape
    (2500, 21)
    """
    source = _SOURCES[check_choice("name", name, MARKOV_TASKS)]
    n_rows = source.n_train + source.n_test
    X, labels, origin = _find(name, source, data_folder or os.environ.get("ELMWOOD_DATA"))
    X, labels = X[-n_rows:, -source.n_columns :], labels[-n_rows:].astype(str)
    try:
        X, y = X.astype(float), np.where(source.positive(labels), 1, -1)
    except ValueError as error:
        raise ValueError(f"{origin} is not UCI's {source.file}: {error}.") from None
    if X.shape != (n_rows, source.n_columns) or np.ptp(y) == 0:
        raise ValueError(
            f"{origin} is not UCI's {source.file}, which has {n_rows:,} rows of "
            f"{source.n_columns} numbers and both classes."
        )
    train, test = np.split(make_rng(random_state).permutation(n_rows), [source.n_train])
    return Task(X[train], y[train], X[test], y[test], origin)


def _find(name: str, source: _Source, folder: Any) -> tuple[Array, Array, str]:
    for path in (Path(folder, "uci", source.file), Path(folder, source.file)) if folder else ():
        if path.is_file():
            lines = path.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
            try:
                cells = np.loadtxt(lines, dtype=str, ndmin=2)
            except ValueError as error:
                raise ValueError(f"{path} is not UCI's {source.file}: {error}") from None
            target = 0 if name == "letter" else -1
            return np.delete(cells, target, axis=1), cells[:, target], path.name
    if source.openml_id is None:
        return *make_waveform(5000, random_state=0), "generated"
    if folder:
        raise FileNotFoundError(
            f"{name} is missing: put UCI's {source.file} in {Path(folder, 'uci')}."
        )
    try:
        X, labels = datasets.fetch_openml(
            data_id=source.openml_id,
            return_X_y=True,
            as_frame=False,
            parser="liac-arff",
            n_retries=1,
        )
    except (OSError, HTTPException, ValueError) as error:
        raise FileNotFoundError(
            f"{name} is missing, and OpenML did not supply it ({error}): put UCI's {source.file} "
            "in a folder, and name that folder in ELMWOOD_DATA."
        ) from error
    return X, labels, f"OpenML {source.openml_id}"
