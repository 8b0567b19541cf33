"""Write a small model file of each kind, with its outputs, for later releases to keep loading.

    python tests/storage/make_fixtures.py            # adds the files that are missing
    python tests/storage/make_fixtures.py --replace  # rewrites those of the present format

Files that a release has written must never be replaced.
"""

import argparse
import json
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import elmwood
from elmwood.cli import main as command
from elmwood.storage.migrations import FORMAT

sys.path.insert(0, str(Path(__file__).parents[1]))

from catalogue import name_of, public_estimators, seeded, targets_for
from model_records import FIXTURES, observe


def numbers(n_rows):
    y = np.arange(n_rows) % 3
    X = np.random.default_rng(n_rows).normal(size=(n_rows, 3)) + 3 * np.eye(3)[y]
    return X.round(3), y


def raw_table():
    X, y = numbers(36)
    words = ["red", "old", "wide", "door", "roof", "lamp"]
    return pl.DataFrame(
        {
            "id": range(36),
            "size": [None, *X[1:, 0].tolist()],
            "member": y == 1,
            "town": np.array(["Ayr", "Ely", "Rye"])[y],
            "sold": [f"2024-{1 + k % 12:02}-{1 + k % 28:02}" for k in range(36)],
            "note": [f"{words[k % 6]} and {words[k // 6]} here" for k in range(36)],
        }
    )


def from_the_command(table, y):
    with tempfile.TemporaryDirectory() as folder:
        data, model = f"{folder}/train.csv", f"{folder}/model.elm"
        table.with_columns(kind=y).write_csv(data)
        options = ["--target", "kind", "--model", "elm", "--neurons", "8", "--quiet", "-o", model]
        with suppress(SystemExit), redirect_stdout(None):  # a failure leaves no file to load
            command(["fit", data, *options])
        return elmwood.load(model)


def cases():
    """Yield a name, a fitted model, rows to try it on, and targets for it to learn next."""
    (X, y), (new, new_y), table = numbers(30), numbers(6), raw_table()
    for model in public_estimators():
        sizes = {"n_neurons": 8, "max_neurons": 8}
        model.set_params(**{name: sizes[name] for name in sizes if name in model.get_params()})
        model.fit(X, targets_for(model, X, y))
        yield name_of(model), model, new, targets_for(model, new, new_y)

    labels = np.array(["low", "mid", "high"])[np.arange(36) % 3]
    elm = elmwood.ELMClassifier(8, class_weight={"low": 2}, random_state=np.random.RandomState(0))
    pipeline = make_pipeline(elmwood.TableEncoder(), elm).set_output(transform="polars")
    yield "Pipeline", pipeline.fit(table, labels), table.head(6), None
    yield "TableModel", from_the_command(table, labels), table.head(6), None

    layer = FrozenEstimator(elmwood.HiddenLayer(8, random_state=0).fit(X))
    shared = elmwood.ELMRegressor(hidden_layer=layer, random_state=np.random.default_rng(0))
    yield "shared_layer", shared.fit(X, X[:, :2] ** 2), new, new[:, :2] ** 2
    stream = elmwood.ELMClassifier(8, random_state=0)
    yield "opening_stream", clone(stream).partial_fit(X, y), new, new_y
    yield "running_stream", stream.fit(X, y).partial_fit(X[:2] + 1, y[:2]), new, new_y
    yield "precomputed", elmwood.KernelELMRegressor("precomputed").fit(X @ X.T, y), new @ X.T, None
    yield "linear_map", seeded(elmwood.SpectralRegression(mapping="linear")).fit(X), new, None
    # Enough rows for a stage of steps, and enough repeats for their targets to be recalled.
    grid = np.random.default_rng(0).integers(8, size=(520, 5), dtype=np.uint8)[np.r_[:520, :20]]
    auto = elmwood.AutoELMRegressor(effort="fast", random_state=0).fit(grid, (grid % 2).sum(axis=1))
    yield "steps_and_recall", auto, grid[:6] + np.array([0, 0.25] * 3)[:, None], None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replace", action="store_true", help="rewrite files that exist")
    replace, folder = parser.parse_args().replace, FIXTURES / f"format{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, model, X, y in cases():
        path = folder / f"{name}.elm"
        if replace or not path.exists():
            elmwood.save(model, path)
            rows = X.to_dict(as_series=False) if isinstance(X, pl.DataFrame) else X.tolist()
            inputs = {"X": rows, "y": None if y is None else y.tolist()}
            record = {"inputs": inputs, "outputs": observe(model, **inputs)}
            path.with_suffix(".json").write_text(json.dumps(record) + "\n")
            print(f"{path.name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
