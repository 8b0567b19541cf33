"""Strange rows and drifted columns. Needs ELMWOOD_DATA."""

import argparse
import warnings

import numpy as np
import pandas as pd
from harness import print_machine, print_table, timed
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from suite import raw_tables, split_at_random

import elmwood

SEEDS, MOST_ROWS = range(3), 10_000
DETECTORS = elmwood.OneClassELM, IsolationForest


def detect(X, y, seed):
    """Return each detector's AUC from all rows, its AUC from normal rows, and its seconds."""
    rows = np.random.default_rng(seed).permutation(len(y))[:MOST_ROWS]
    X, X_test, y, y_test = train_test_split(
        X.to_numpy(float)[rows], y[rows], test_size=0.3, stratify=y[rows], random_state=seed
    )

    def auc(detector, known):
        return roc_auc_score(y_test, -detector(random_state=seed).fit(known).score_samples(X_test))

    mixed, seconds = zip(*(timed(auc, each, X) for each in DETECTORS), strict=True)
    return [*mixed, *(auc(each, X[y == 0]) for each in DETECTORS), *seconds]


def report_anomalies():
    found = {
        name: np.mean([detect(X, y, seed) for seed in SEEDS], axis=0)
        for name, _, X, y in raw_tables("anomalies")
    }
    found["mean"] = np.mean(list(found.values()), axis=0)
    header = ["AUC, all rows", "forest's", "AUC, normal rows", "forest's", "seconds", "forest's"]
    rows = ([name, *(f"{each:.3f}" for each in line)] for name, line in found.items())
    print_table(["", *header], rows)


def damaged(column, rng):
    """Yield the name of each fault that suits a column, and the column with it."""
    if column.nunique() < 2 or column.isna().mean() > 0.5:
        return
    yield "half missing", column.mask(rng.random(len(column)) < 0.5)
    if column.dtype.kind in "iuf":
        yield "12 times as large", 12 * column
    elif column.dtype.kind != "M" and column.nunique() < 1000:
        yield "relabelled", "new " + column.astype("string")


def report_drift():
    counts, rng = [], np.random.default_rng(0)
    for collection in ("business", "business2"):
        for name, facts, X, y in raw_tables(collection):
            task = split_at_random(X, y, classes := facts["task"] == "classification")
            kind = elmwood.AutoELMClassifier if classes else elmwood.AutoELMRegressor
            model = kind(effort="fast", random_state=0).fit(task.X, task.y)
            found = elmwood.check(model, task.X_test)
            counts.append(("none", not found.drifted, found.predictions["drifted"], name))
            for used in found.columns["column"]:
                for fault, column in damaged(task.X_test[used], rng):
                    named = elmwood.check(model, task.X_test.assign(**{used: column})).drifted
                    counts.append((fault, named == [used], np.nan, f"{name}: {used}"))
    table = pd.DataFrame(counts, columns=["fault", "right", "moved", "case"])
    rows = (
        (fault, len(own), own.right.sum(), ", ".join(own.case[~own.right]))
        for fault, own in table.groupby("fault", sort=False)
    )
    print_table(["fault", "tries", "names just that column", "wrong"], rows)
    print(f"\nWith no fault, the predictions seemed to move in {table.moved.sum():.0f} tables.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    reports = {"anomalies": report_anomalies, "drift": report_drift}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=reports, default=list(reports))
    print_machine()
    for each in parser.parse_args().only:
        reports[each]()
