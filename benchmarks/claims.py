"""Insurance claims and quantiles, beside LightGBM. Needs ELMWOOD_DATA."""

import json
import sys
import warnings

import numpy as np
import pandas as pd
from business import for_trees
from harness import print_machine, print_table, timed
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance
from sklearn.model_selection import KFold
from suite import business_tables, data_folder

import elmwood

LEVELS = (0.1, 0.5, 0.9)
KINDS = elmwood.AdditiveELMRegressor, elmwood.AutoELMRegressor
SMALL_TREES = {
    "n_estimators": 150,
    "num_leaves": 8,
    "learning_rate": 0.03,
    "min_child_samples": 200,
}


def portfolios():
    """Yield each task's name, its loss and power, its columns, its exposure and its totals."""
    folder = data_folder() / "claims"
    for name, facts in json.loads((folder / "index.json").read_text("utf-8")).items():
        table = pd.read_csv(folder / f"{name}.csv.gz").query(f"{facts['exposure']} > 0")
        words = [*facts["categorical"], *table.select_dtypes(exclude="number")]
        table = table.astype(dict.fromkeys(words, "category"))
        counts, amounts = (table.pop(facts[key]).to_numpy() for key in ("target", "amount"))
        yield f"{name}, counts", "poisson", 1, table, facts["exposure"], counts
        yield f"{name}, amounts", "tweedie", 1.5, table, facts["exposure"], amounts


def compare(loss, power, table, exposure, y):
    """Return LightGBM's deviance and seconds, then each of ours with its worst training total."""
    years, plain = table[exposure].to_numpy(), table.drop(columns=exposure)
    rates, seconds, totals = np.zeros((3, len(y))), np.zeros(3), np.zeros(3)
    for train, test in KFold(3, shuffle=True, random_state=0).split(y):
        peer = LGBMRegressor(objective=loss, verbose=-1, **SMALL_TREES)
        seconds[0] += timed(peer.fit, plain.iloc[train], (y / years)[train], years[train])[1]
        rates[0, test] = peer.predict(plain.iloc[test])
        totals[0] = max(
            totals[0], abs(peer.predict(plain.iloc[train]) @ years[train] / y[train].sum() - 1)
        )
        for k, kind in enumerate(KINDS, 1):
            model = kind(loss=loss, exposure=exposure, random_state=0)
            seconds[k] += timed(model.fit, table.iloc[train], y[train])[1]
            rates[k, test] = model.predict(table.iloc[test]) / years[test]
            totals[k] = max(
                totals[k], abs(model.predict(table.iloc[train]).sum() / y[train].sum() - 1)
            )
    deviances = [
        mean_tweedie_deviance(y / years, r, sample_weight=years, power=power) for r in rates
    ]
    return np.array(deviances), seconds, totals


def claim_rows():
    ratios = []
    for name, *task in portfolios():
        deviances, seconds, totals = compare(*task)
        ratios.append(deviances[1:] / deviances[0])
        ours = (
            f"{ratio:.4f} ({took:.1f})" for ratio, took in zip(ratios[-1], seconds[1:], strict=True)
        )
        yield (
            name,
            f"{deviances[0]:.4g} ({seconds[0]:.1f})",
            *ours,
            f"{totals[0]:.1%}",
            f"{totals[1:].max():.1%}",
        )
    yield "geometric mean", "", *(f"{each:.4f}" for each in gmean(ratios)), "", ""


def quantile_rows():
    ratios = []
    for name, task in business_tables():
        if task.classification:
            continue
        trees, y = for_trees(task), task.y_test
        peers = (
            LGBMRegressor(objective="quantile", alpha=q, n_estimators=300, verbose=-1)
            for q in LEVELS
        )
        theirs = np.column_stack(
            [each.fit(trees.X, trees.y).predict(trees.X_test) for each in peers]
        )
        model = elmwood.AutoELMRegressor(random_state=0).fit(task.X, task.y)
        ours = model.predict_quantiles(task.X_test, LEVELS)
        losses = [
            sum(mean_pinball_loss(y, found[:, k], alpha=q) for k, q in enumerate(LEVELS))
            for found in (ours, theirs)
        ]
        ratios.append(losses[0] / losses[1])
        held = (
            " ".join(f"{s:.3f}" for s in (y[:, None] <= each).mean(axis=0))
            for each in (ours, theirs)
        )
        yield name, f"{ratios[-1]:.3f}", *held, f"{(np.diff(theirs) < 0).any(axis=1).mean():.1%}"
    yield "geometric mean", f"{gmean(ratios):.3f}", "", "", ""


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*not seen in training")
    print_machine()
    if "quantiles" not in sys.argv:
        header = ["(seconds)", "LightGBM's deviance", "additive, over it", "AutoELM, over it"]
        print_table([*header, "LightGBM's total is out by", "ours"], claim_rows())
    if "claims" not in sys.argv:
        header = ["", "pinball loss, over LightGBM's", "held by ours", "held by LightGBM's"]
        print_table([*header, "its crossed rows"], quantile_rows())
