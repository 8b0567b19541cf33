"""Forecasts of panels, beside published errors, statsforecast and LightGBM. Needs ELMWOOD_DATA."""

import argparse
import json
import warnings

import numpy as np
import pandas as pd
from harness import print_machine, print_table, timed
from scipy.stats import gmean
from suite import data_folder

import elmwood

SEASONS = {"m4_weekly": 52}  # which its MASE does not use


def panels(wanted):
    """Yield the name, the facts, the training rows and the test rows of each that is wanted."""
    folder = data_folder() / "panels"
    for name, facts in json.loads((folder / "index.json").read_text("utf-8")).items():
        if wanted(name, facts):
            table = pd.read_csv(folder / f"{name}.csv.gz")
            if "time" in table:
                table = table.assign(step=pd.to_datetime(table.pop("time")))
            if name == "groceries":
                table = table[table.step <= "2017-11-14"]
            last = (
                table.step.max()
                if "known" in facts
                else table.groupby("series").step.transform("max")
            )
            unit = pd.Timedelta(days=1) if table.step.dtype.kind == "M" else 1
            is_test = table.step > last - facts["horizon"] * unit
            yield name, facts, table[~is_test], table[is_test]


def forecaster(facts, **options):
    roles = {"time": "step", "series": "series", "target": "value"}
    return elmwood.ELMForecaster(facts["horizon"], random_state=0, **roles, **options)


def by_statsforecast(train, horizon, season):
    from statsforecast import StatsForecast
    from statsforecast.models import Theta

    table = train[["series", "step", "value"]].set_axis(["unique_id", "ds", "y"], axis=1)
    found = StatsForecast([Theta(season, alias="prediction")], 1).forecast(horizon, table)
    return found.rename(columns={"unique_id": "series", "ds": "step"})


def competitions(peers):
    ratios = []

    def row(name, facts, train, test):
        scales = train.groupby("series").value.apply(lambda v: v.diff(facts["season"]).abs().mean())

        def mase(found):
            both = test.merge(found, "left", ["series", "step"])
            return (abs(both.prediction - both.value) / both.series.map(scales)).mean(), both

        model = forecaster(facts, season=SEASONS.get(name, facts["season"]))
        found, seconds = timed(lambda: model.fit(train).predict_interval())
        (ours, both), best = mase(found), min(facts["published_mase"].values())
        ratios.append(ours / best)
        theirs = ""
        if peers:
            found, took = timed(by_statsforecast, train, facts["horizon"], facts["season"])
            theirs = f"{mase(found)[0]:.3f} ({took:.1f})"
        held = f"{both.value.between(both.lower, both.upper).mean():.1%}"
        return name, f"{ours:.3f} ({seconds:.1f})", theirs, f"{best:.3f}", f"{ratios[-1]:.3f}", held

    header = ["MASE (seconds)", "ELMForecaster", "statsforecast's Theta", "best published", "ratio"]
    rows = (row(*each) for each in panels(lambda _, facts: "published_mase" in facts))
    print_table([*header, "90% intervals"], rows)
    print(f"\nThe ratios' geometric mean is {gmean(ratios):.3f}.")


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def by_lightgbm(facts, train, test):
    """Fit the known and static columns, and three rolling means from a horizon before."""
    from lightgbm import LGBMRegressor

    table = pd.concat([train, test.assign(value=np.nan)], ignore_index=True)
    X = table[facts["known"]].join(table[facts["static"]].astype("category"))
    if table.step.dtype.kind == "M":
        X["weekday"] = table.step.dt.day_of_week
    earlier = table.groupby("series").value.shift(facts["horizon"]).groupby(table.series)
    for count in (4, 13, 52):
        X[f"mean{count}"] = earlier.rolling(count, min_periods=1).mean().droplevel(0)
    model = LGBMRegressor(objective="tweedie", n_estimators=300, verbose=-1, random_state=0)
    return model.fit(X[: len(train)], train.value).predict(X[len(train) :])


def sales(peers):
    def row(name, facts, train, test):
        options = {key: facts[key] for key in ("known", "static") if key in facts}
        model, future = forecaster(facts, **options), None
        if options:  # some weeks have no row, and those take the last prices
            ahead = pd.MultiIndex.from_product(
                [train.series.unique(), sorted({*train.step, *test.step})]
            )
            future = pd.concat([train, test]).set_index(["series", "step"]).reindex(ahead)
            future = future.groupby(level=0).ffill().rename_axis(["series", "step"]).reset_index()
            future = future[future.step > future.series.map(train.groupby("series").step.max())]
        found, seconds = timed(lambda: model.fit(train).predict(future=future))
        both = test.merge(found, "left", ["series", "step"])
        if options:
            theirs, took = timed(by_lightgbm, facts, train, test)
        else:
            means = train.groupby("series").tail(facts["season"]).groupby("series").value.mean()
            theirs, took = test.series.map(means).to_numpy(), 0
        kept = both.prediction.notna().to_numpy()  # a series that ended early is forecast less far
        both, theirs = both[kept], theirs[kept]
        errors = (
            f"{rmse(f - both.value):.4g} ({s:.1f})"
            for f, s in ((both.prediction, seconds), (theirs, took))
        )
        high = both.merge(model.predict_quantiles(quantiles=[0.95], future=future))
        held = f"{(high.value <= high['quantile_0.95']).mean():.1%}"
        return name, *errors, f"{both.prediction.sum() / both.value.sum():.2f}", held

    header = ["RMSE (seconds)", "ELMForecaster", "peer", "total over demand", "95% quantile holds"]
    print_table(header, (row(*e) for e in panels(lambda _, facts: "published_mase" not in facts)))


if __name__ == "__main__":
    parts = {each.__name__: each for each in (competitions, sales)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--no-statsforecast", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print_machine()
    for name in arguments.only:
        parts[name](not arguments.no_statsforecast)
