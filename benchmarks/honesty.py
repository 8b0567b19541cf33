"""The error that AutoELM reports, against its error on fresh rows. Needs ELMWOOD_DATA."""

import warnings
from itertools import count

import numpy as np
import pandas as pd
from harness import print_machine, print_table
from suite import load, raw_tables

import elmwood

WIDE_SIZES, NARROW_SIZES, DRAWS = (60, 150, 300), (100, 400, 2500), 2
WIDE, NEW_ROWS = 30, 2000  # the fewest columns of a wide table; the most rows that are fresh


def tables():
    """Yield each table's name, its columns, its target, and whether that is a class."""
    for collection in ("business", "business2", "arena"):
        for name, facts, X, y in raw_tables(collection):
            yield name, X, y, facts["task"] == "classification"
    for name in ("isolet", "usps"):
        X, y = pd.DataFrame((task := load(name)).X), task.y
        yield name, X, y, True
        yield f"{name}, odd or even", X, y % 2, True
        half = X.shape[1] // 2
        yield (
            f"{name}, a column from others",
            X.iloc[:, :half],
            X[half + half // 3].to_numpy(),
            False,
        )


def measure(X, y, classes, n_rows, seed):
    """Return the claimed and the real error, whether they agree, and the coverage."""
    known, new = np.split(
        np.random.default_rng(seed).permutation(len(y))[: n_rows + NEW_ROWS], [n_rows]
    )
    model = (elmwood.AutoELMClassifier if classes else elmwood.AutoELMRegressor)(random_state=0)
    model.fit(X.iloc[known], y[known])
    scores = elmwood.evaluate(model, X.iloc[new], y[new], coverage=None if classes else 0.9).scores
    real = 1 - scores["accuracy"] if classes else scores["rmse"]
    chance = np.hypot(
        model.standard_error_, scores["standard_error"]["accuracy" if classes else "rmse"]
    )
    held = np.nan if classes else scores["interval"]["coverage"]
    return model.loo_error_, real, abs(model.loo_error_ - real) < 2 * chance, held


def rows(chosen, sizes, seeds):
    """Yield a line for each size of sample, and one for all. Each table counts the same."""
    lines = []
    for size in sizes:
        found = np.array([
            np.mean([measure(*task, size, next(seeds)) for _ in range(DRAWS)], axis=0)
            for task in chosen
            if len(task[1]) > size + 300
        ])  # fmt: skip
        lines.append(np.column_stack([found[:, 0] / found[:, 1], found[:, 2:]]))
        yield size, *summary(lines[-1])
    yield "all", *summary(np.vstack(lines))


def summary(found):
    ratio, near, held = np.nanmean(found, axis=0)
    return f"{ratio:.2f}", f"{near:.0%}", f"{held:.1%}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    print_machine()
    every, seeds = [task for _, *task in tables()], count()
    header = [
        "claimed over real error",
        "within 2 standard errors",
        "90% intervals hold",
    ]
    wide = [each for each in every if each[0].shape[1] >= WIDE]
    narrow = [each for each in every if each[0].shape[1] < WIDE]
    print_table([f"rows of {len(wide)} wide tables", *header], rows(wide, WIDE_SIZES, seeds))
    print_table([f"rows of {len(narrow)} others", *header], rows(narrow, NARROW_SIZES, seeds))
