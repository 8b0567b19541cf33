"""The part of accuracy.py that compares raw business tables with CatBoost, LightGBM and EBM."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from harness import print_table, timed
from scipy.stats import gmean
from sklearn.metrics import log_loss
from suite import business_tables

import elmwood

EBM_TABLES = ["telco_churn", "compas", "medical_charges"]  # it takes minutes on the larger ones


def for_trees(task):
    """Give native categories, and each date as its day number, month and weekday."""
    table, split = pd.concat([task.X, task.X_test]), len(task.y)
    for name, column in list(table.items()):
        if column.dtype.kind == "M":
            table[f"{name}_month"], table[f"{name}_weekday"] = (
                column.dt.month,
                column.dt.day_of_week,
            )
            table[name] = (column - pd.Timestamp(0)).dt.days
        elif column.dtype.kind not in "biuf":
            table[name] = (
                column.astype("string").fillna("missing").astype(object).astype("category")
            )
    return replace(task, X=table.iloc[:split], X_test=table.iloc[split:])


def contenders(name, task):
    """Yield each method's name, its estimator and the task as it takes it."""
    import catboost
    import lightgbm
    from interpret import glassbox

    def make(module, stem, **options):
        kind = "Classifier" if task.classification else "Regressor"
        return getattr(module, stem + kind)(random_state=0, **options)

    yield "AutoELM", make(elmwood, "AutoELM"), task
    for effort in ("fast", "best"):
        yield f"AutoELM, {effort}", make(elmwood, "AutoELM", effort=effort), task
    yield "additive", make(elmwood, "AdditiveELM"), task
    task, quiet = for_trees(task), {"verbose": 0, "allow_writing_files": False}
    categories = list(task.X.select_dtypes("category"))
    yield "CatBoost", make(catboost, "CatBoost", cat_features=categories, **quiet), task
    yield "LightGBM", make(lightgbm, "LGBM", verbose=-1), task
    if name in EBM_TABLES:
        yield "EBM", make(glassbox, "ExplainableBoosting", n_jobs=-1), task


def measure(model, task):
    """Return the log loss or the relative RMSE, and the seconds to fit and predict."""
    fitting = timed(model.fit, task.X, task.y)[1]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not seen in training")
        method = model.predict_proba if task.classification else model.predict
        found, predicting = timed(method, task.X_test)
    error = log_loss(task.y_test, found) if task.classification else task.error(found)
    return {"error": error, "seconds": fitting + predicting}


def report_business(earlier):
    """Print the results, and return them. The peers' are taken from `earlier`, if it has them."""
    results = {}
    ways = ["AutoELM", "AutoELM, fast", "AutoELM, best", "additive", "CatBoost", "LightGBM", "EBM"]

    def rows():
        for name, task in business_tables():
            kept = {way: r for way, r in earlier.get(name, {}).items() if way in ways[4:]}
            own = results[name] = {
                way: kept.get(way) or measure(*given) for way, *given in contenders(name, task)
            }
            cells = {way: f"{r['error']:.4f} ({r['seconds']:.1f})" for way, r in own.items()}
            yield name, *(cells.get(way, "") for way in ways)

    def against(way, peer):
        ratios = np.array([r[way]["error"] / r[peer]["error"] for r in results.values()])
        ours, theirs = (sum(r[each]["seconds"] for r in results.values()) for each in (way, peer))
        errors = f"{gmean(ratios):.3f}", f"{(ratios < 1).sum()}", f"{ratios.max():.3f}"
        return f"{way} against {peer}", *errors, f"{ours:.1f} / {theirs:.1f}"

    print_table(["error (seconds)", *ways], rows())
    pairs = [*((way, "CatBoost") for way in ways[:4]), ("additive", "LightGBM")]
    header = ["", "error ratio, geometric mean", "tables ahead", "worst ratio", "seconds"]
    print_table(header, (against(*pair) for pair in pairs))
    return results
