"""Forecasts beside mlforecast with LightGBM and ridge regression, and a stream beside river.

It needs ELMWOOD_DATA, and the bench group of dependencies.
"""

import argparse

import numpy as np
import pandas as pd
from harness import in_own_process, peak_memory, print_machine, print_table, timed
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import RidgeCV
from suite import data_folder

import elmwood


def read(name):
    return pd.read_csv(data_folder() / "series" / f"{name}.csv.gz")


def boosted(season):
    """Return mlforecast on seasonal differences and ten lags, untuned."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.target_transforms import Differences

    lags = [1, 2, 3, *(season * k for k in range(1, 8))]
    model = LGBMRegressor(verbose=-1, random_state=0)
    return MLForecast({"prediction": model}, 1, lags, target_transforms=[Differences([season])])


def m4():
    train, test = read("m4_hourly_train"), read("m4_hourly_test")
    values = train.groupby("id").y
    scales = test.id.map(values.apply(lambda each: each.diff(24).abs().mean()))
    model = elmwood.ELMForecaster(48, time="t", series="id", random_state=0)
    naive = test.assign(prediction=np.tile(values.tail(24).to_numpy().reshape(-1, 24), 2).ravel())
    ways = {
        "ELMForecaster": lambda: model.fit(train).predict_interval(),
        "mlforecast": lambda: boosted(24).fit(train, "id", "t", "y").predict(48),
        "seasonal naive": lambda: naive.drop(columns="y"),
    }

    def row(name):
        found, seconds = timed(ways[name])
        found = test.merge(found, "left", ["id", "t"])
        errors = abs(found.prediction - found.y)
        smape = 200 * (errors / (abs(found.prediction) + found.y)).mean()
        held = f"{found.y.between(found.lower, found.upper).mean():.1%}" if "lower" in found else ""
        return name, f"{smape:.2f}", f"{(errors / scales).mean():.3f}", held, f"{seconds:.1f}"

    print_table(["M4 hourly", "sMAPE", "MASE", "90% intervals", "seconds"], map(row, ways))


def by_ridge(values, horizon, n_windows, lags):
    windows, cut = sliding_window_view(values, lags + horizon), len(values) - n_windows * horizon
    earlier, later = windows[: cut - lags - horizon + 1], windows[cut - lags :: horizon]
    model = RidgeCV(10.0 ** np.arange(-1, 9)).fit(earlier[:, :lags], earlier[:, lags:])
    return model.predict(later[:, :lags]).ravel()


def by_boosting(values, horizon, n_windows, season):
    table = pd.DataFrame({"unique_id": 0, "ds": range(len(values)), "y": values})
    found = boosted(season).cross_validation(table, n_windows, horizon, refit=False)
    return found.prediction.to_numpy()


def single():
    jobs = [
        ("pjm_east_load", "Datetime", 24, 365),
        *(("sunspots_monthly", "Month", h, 480 // h) for h in (1, 12)),
        *(("santafe_laser", None, h, 2000 // h) for h in (1, 20)),
    ]

    def row(name, time, horizon, n_windows):
        values = (table := read(name)).iloc[:, -1].to_numpy(float)
        model = elmwood.ELMForecaster(horizon, time=time, random_state=0)
        found, seconds = timed(model.backtest, table, n_windows)
        truth = values[-horizon * n_windows :]
        ridge = min(abs(by_ridge(values, horizon, n_windows, k) - truth).mean() for k in (24, 168))
        trees = by_boosting(values, horizon, n_windows, min(found["season"], 24))
        last = values[-horizon * n_windows - 1 : -1 : horizon].repeat(horizon)
        naive = min(found["baseline"]["mae"], abs(last - truth).mean())
        errors = (f"{e:,.4g}" for e in (found["mae"], abs(trees - truth).mean(), ridge, naive))
        mape = f"{found['mape']:.2%}" if truth.min() > 10 else ""
        return f"{name}, {horizon}", *errors, mape, f"{found['coverage']:.1%}", f"{seconds:.1f}"

    header = ["MAE; series, horizon", "ELMForecaster", "mlforecast", "ridge", "naive", "MAPE"]
    print_table([*header, "90% intervals", "seconds"], (row(*job) for job in jobs))


def streams():
    from river import forest, linear_model, preprocessing

    def right_of(predict, learn, rows, y):
        learn(rows[0], y[0])
        right = 0
        for row, label in zip(rows[1:], y[1:], strict=True):
            right += np.all(predict(row) == label)
            learn(row, label)
        return right / (len(y) - 1)

    def cells(name):
        y = (table := read(name)).pop(table.columns[-1]).to_numpy()
        dicts = table.to_dict("records"), y.astype(bool).tolist()
        jobs = []
        for given in ((table.to_numpy(float)[:, None], y[:, None]), dicts):
            model = elmwood.ELMClassifier(forgetting="auto", random_state=0)
            jobs.append((model.predict, model.partial_fit, *given))
        linear = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        jobs += [
            (m.predict_one, m.learn_one, *dicts) for m in (forest.ARFClassifier(seed=0), linear)
        ]
        results = (timed(right_of, *job) for job in jobs)
        return name, *(f"{right:.3f} ({1e3 * seconds / len(y):.2f})" for right, seconds in results)

    header = [
        "accuracy (ms a row)",
        "arrays",
        "dicts",
        "river's adaptive forest",
        "river's logistic",
    ]
    print_table(header, map(cells, ["elec2", "phishing"]))


def on_many_series(count):
    rng, times = np.random.default_rng(0), np.tile(np.arange(1000), count)
    values = 20 + np.sin(times * np.pi / 12) + rng.normal(size=(count, 1000)).cumsum(1).ravel() / 9
    table = pd.DataFrame({"id": np.arange(count).repeat(1000), "t": times, "y": values})
    model = elmwood.ELMForecaster(24, time="t", series="id", random_state=0)
    with peak_memory() as peak:
        seconds = timed(lambda: model.fit(table).predict())[1]
    return f"{count:,}", f"{seconds:.1f}", f"{peak['MB']:,.0f}", f"{24 * len(table) / 1e6:,.0f}"


def growth():
    sizes = (in_own_process(on_many_series, count) for count in (1000, 10_000))
    print_table(["series of 1,000 values", "fit and predict (s)", "peak MB", "input MB"], sizes)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (m4, single, streams, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    wanted = parser.parse_args().only
    print_machine()
    for name in wanted:
        parts[name]()
