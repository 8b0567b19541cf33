"""AutoELM and the additive model beside their peers. Needs ELMWOOD_DATA.

The business tables need the bench group of dependencies. The smooth suite includes LightGBM if it
is installed.
"""

import argparse
import importlib.util
import json
from itertools import product
from pathlib import Path

import numpy as np
from business import report_business
from harness import in_own_process, peak_memory, print_machine, print_table, timed
from sklearn import ensemble, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from speed import make_rows
from suite import SUITE, load

import elmwood

SKLEARN_PEERS = ["tuned SVM", "boosting", "extra trees"]
TOO_LARGE_FOR_SVM = ["covertype"]
EFFORTS = ["balanced", "best"]


def tuned_svm(task):
    """Search C and γ by 3-fold cross-validation on at most 3,000 rows, then refit on all."""
    model = make_pipeline(StandardScaler(), svm.SVC() if task.classification else svm.SVR())
    prefix = model.steps[-1][0]
    if not task.classification:
        model, prefix = (
            TransformedTargetRegressor(model, transformer=StandardScaler()),
            f"regressor__{prefix}",
        )
    grid = {
        f"{prefix}__C": [1, 10, 100],
        f"{prefix}__gamma": np.array([0.25, 1, 4]) / task.X.shape[1],
    }
    rows = np.random.default_rng(0).permutation(len(task.y))[:3000]
    best = GridSearchCV(model, grid, cv=3, refit=False).fit(task.X[rows], task.y[rows]).best_params_
    return model.set_params(**best).fit(task.X, task.y)


def fitter(module, stem, **options):
    def fit(task):
        kind = "Classifier" if task.classification else "Regressor"
        return getattr(module, stem + kind)(random_state=0, **options).fit(task.X, task.y)

    return fit


def all_methods():
    methods = {
        "AutoELM": fitter(elmwood, "AutoELM"),
        "AutoELM, fast": fitter(elmwood, "AutoELM", effort="fast"),
        "tuned SVM": tuned_svm,
        "boosting": fitter(ensemble, "HistGradientBoosting"),
        "extra trees": fitter(ensemble, "ExtraTrees", n_jobs=-1),
    }
    if importlib.util.find_spec("lightgbm"):
        methods["LightGBM"] = fitter(importlib.import_module("lightgbm"), "LGBM", verbose=-1)
    return methods


def measure(fit, task):
    model, fitting = timed(fit, task)
    predicted, predicting = timed(model.predict, task.X_test)
    result = {"error": task.error(predicted), "seconds": fitting + predicting}
    if hasattr(model, "predict_proba"):
        result["log loss"] = log_loss(
            task.y_test, model.predict_proba(task.X_test), labels=model.classes_
        )
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(task.X_test, coverage=0.9).T
        result["coverage"] = np.mean((low <= task.y_test) & (task.y_test <= high))
    return result


def cell(result):
    return f"{result['error']:.3f} ({result['seconds']:.1f})" if result else ""


def report_suite(names, earlier):
    methods, tasks = all_methods(), {name: load(name) for name in names}
    results = {}

    def result_of(name, way):
        reusable = way in earlier.get(name, ()) and not way.startswith("AutoELM")
        return earlier[name][way] if reusable else measure(methods[way], tasks[name])

    def rows():
        for name in names:
            skipped = "tuned SVM" if name in TOO_LARGE_FOR_SVM else None
            results[name] = {way: result_of(name, way) for way in methods if way != skipped}
            yield name, *(cell(results[name].get(way)) for way in methods)

    print_table(["error (seconds)", *methods], rows())
    best = {
        name: min(r[way]["error"] for way in SKLEARN_PEERS if way in r)
        for name, r in results.items()
    }
    wins = sum(results[name]["AutoELM"]["error"] <= best[name] for name in names)
    shared = [r for r in results.values() if "tuned SVM" in r]
    seconds = {way: sum(r[way]["seconds"] for r in shared) for way in methods}
    loss = (
        np.mean([r["AutoELM, fast"]["error"] / r["AutoELM"]["error"] for r in results.values()]) - 1
    )
    print(f"\nAt or below the best scikit-learn peer on {wins} of {len(names)} sets.")
    print("Seconds on the SVM's sets:", ", ".join(f"{way} {s:.0f}" for way, s in seconds.items()))
    print(f"Mean relative error of the fast effort: {loss:+.1%}")
    print_table(
        ["log loss", "AutoELM", "boosting"],
        (
            (name, *(f"{r[way]['log loss']:.3f}" for way in ("AutoELM", "boosting")))
            for name, r in results.items()
            if tasks[name].classification
        ),
    )
    print_table(
        ["90% intervals", "coverage", "three standard errors"],
        (
            (name, f"{r['AutoELM']['coverage']:.1%}", f"{0.9 / len(tasks[name].y_test) ** 0.5:.1%}")
            for name, r in results.items()
            if not tasks[name].classification
        ),
    )
    return results


def draw(business, smooth, path):
    """Draw AutoELM's error on each table, against CatBoost's or the best scikit-learn peer's."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure((9.5, 4.6), layout="constrained")
    suites = [
        (business, ["CatBoost"], "Business tables, against CatBoost"),
        (
            smooth,
            SKLEARN_PEERS,
            "Smooth tables, against the best of\nSVM, boosting and extra trees",
        ),
    ]
    for ax, (results, peers, title) in zip(figure.subplots(1, 2), suites, strict=True):
        changes = {
            name: r["AutoELM"]["error"] / min(r[way]["error"] for way in peers if way in r) - 1
            for name, r in results.items()
        }
        names = sorted(changes, key=changes.get, reverse=True)
        values = np.array([changes[name] for name in names])
        bars = ax.barh(names, values, color=np.where(values > 0, "#c8553d", "#2f6690"))
        ax.bar_label(bars, [f"{each:+.1%}" for each in values], padding=3, fontsize=8)
        ax.axvline(0, color="0.3", linewidth=1)
        ax.set(title=title, xlabel="AutoELM's test error; lower is better")
        ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
        ax.margins(x=0.2, y=0.02)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def on_synthetic_rows(stem, n_rows):
    X, y = make_rows(n_rows, 20, 0)
    model = getattr(elmwood, f"{stem}Regressor")(random_state=0)
    with peak_memory() as peak:
        seconds = timed(model.fit, X, y)[1]
    return f"{stem}, {n_rows:,}", f"{seconds:.1f}", f"{peak['MB']:,.0f}", f"{X.nbytes / 1e6:,.0f}"


def at_best_effort(name):
    results = (measure(fitter(elmwood, "AutoELM", effort=e), load(name)) for e in EFFORTS)
    return name, *map(cell, results)


def on_images(name):
    return name, cell(measure(all_methods()["AutoELM"], load(name)))


if __name__ == "__main__":
    parts = ["business", "suite", "images", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*parts, "best"], default=parts)
    parser.add_argument("--data", nargs="+", choices=SUITE, default=SUITE)
    parser.add_argument("--picture", type=Path, help="where to draw each table's errors")
    parser.add_argument("--peers", type=Path, help="a JSON file that keeps the slow peers' results")
    arguments = parser.parse_args()
    print_machine()
    path = arguments.peers
    kept = json.loads(path.read_text()) if path and path.exists() else {"business": {}, "suite": {}}
    if "business" in arguments.only:
        kept["business"] = report_business(kept["business"])
    if "suite" in arguments.only:
        kept["suite"] |= report_suite(arguments.data, kept["suite"])
    if path:
        path.write_text(json.dumps(kept))
    if arguments.picture:
        draw(kept["business"], kept["suite"], arguments.picture)
    if "best" in arguments.only:
        print_table(["error (seconds)", *EFFORTS], map(at_best_effort, arguments.data))
    if "images" in arguments.only:
        print_table(["error (seconds)", "AutoELM"], map(on_images, ["mnist", "fashion_mnist"]))
    if "growth" in arguments.only:
        jobs = product(("AdditiveELM", "AutoELM"), (1000, 100_000, 1_000_000))
        sizes = (in_own_process(on_synthetic_rows, *job) for job in jobs)
        print_table(["rows of 20 columns", "fit (s)", "peak MB", "input MB"], sizes)
