"""The public data sets that the benchmarks use, read from the folder named by ELMWOOD_DATA.

docs/benchmarks.md describes the folder. In the smooth suite, text columns are one-hot coded and
missing values take the median.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

NO_HEADER = {"header": None}

# name: file, target (a name or a position), options for the reader
CLASSIFICATION = {
    "letter": ("uci/letter-recognition.data", 0, NO_HEADER),
    "magic": ("uci/magic04.data", -1, NO_HEADER),
    "shuttle": ("uci/shuttle.trn", -1, NO_HEADER | {"sep": " "}),
    "waveform": ("uci/waveform.data", -1, NO_HEADER),
    "adult": ("tables/adult-train.csv", -1, NO_HEADER),
}
REGRESSION = {
    "abalone": ("uci/abalone.data", -1, NO_HEADER),
    "concrete": ("tables/concrete.csv", -1, {}),
    "power plant": ("tables/power_plant.csv", -1, {}),
    "airfoil": ("tables/airfoil.dat", -1, NO_HEADER | {"sep": "\t"}),
    "casp": ("tables/casp.csv", "RMSD", {}),
    "white wine": ("tables/winequality-white.csv", "quality", {"sep": ";"}),
    "california": ("tables/california_housing.csv", "median_house_value", {}),
}
ARRAYS = {name: name for name in ("isolet", "usps", "coil20", "orl", "mnist", "fashion_mnist")}
ARRAYS["covertype"] = "covertype_subset"

SUITE = [*CLASSIFICATION, "isolet", "usps", "covertype", *REGRESSION]


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    classification: bool

    def error(self, predicted):
        """Return the test error in per cent, or the RMSE over the test targets' deviation."""
        if self.classification:
            return 100 * float(np.mean(predicted != self.y_test))
        return float(np.sqrt(np.mean((predicted - self.y_test) ** 2)) / self.y_test.std())


def data_folder():
    if "ELMWOOD_DATA" not in os.environ:
        raise SystemExit("Set ELMWOOD_DATA to the data folder that docs/benchmarks.md describes.")
    return Path(os.environ["ELMWOOD_DATA"])


def load(name):
    """Return a data set with its standard split or, if it has none, a random 75/25 split."""
    folder, n_train = data_folder(), 0
    if name in ARRAYS:
        with np.load(folder / "arrays" / f"{ARRAYS[name]}.npz") as arrays:
            X, y, n_train = arrays["X"], arrays["y"], int(arrays["n_train"])
    else:
        file, target, options = (CLASSIFICATION | REGRESSION)[name]
        table = pd.read_csv(folder / file, **options)
        y = table.pop(table.columns[target] if isinstance(target, int) else target).to_numpy()
        numbers = pd.get_dummies(table).astype(float)
        X = numbers.fillna(numbers.median()).to_numpy()
    if name not in REGRESSION:
        y = np.unique(y, return_inverse=True)[1]
    if not n_train:
        return split_at_random(X, y, name not in REGRESSION)
    return Task(X[:n_train], y[:n_train], X[n_train:], y[n_train:], name not in REGRESSION)


def raw_tables(collection):
    """Yield each table's name, its entry in the index, its columns as a raw frame, its target."""
    folder = data_folder() / collection
    for name, facts in json.loads((folder / "index.json").read_text("utf-8")).items():
        table = pd.read_csv(folder / f"{name}.csv.gz", parse_dates=facts["dates"])
        table = table.astype(dict.fromkeys(facts["categorical"], "category"))
        y, classes = table.pop(table.columns[-1]).to_numpy(), facts["task"] == "classification"
        yield name, facts, table, np.unique(y, return_inverse=True)[1] if classes else y


def business_tables():
    """Yield the name of each business table, and its split."""
    for name, facts, table, y in raw_tables("business"):
        yield name, split_at_random(table, y, facts["task"] == "classification")


def split_at_random(X, y, classification):
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 3 // 4])
    rows = getattr(X, "iloc", X)
    return Task(rows[train], y[train], rows[test], y[test], classification)
