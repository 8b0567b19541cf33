"""Time and memory of the command, start-up included.

    python benchmarks/command.py [help] [titanic] [predict] [large]

Titanic is tables/titanic.csv in the folder named by ELMWOOD_DATA.
It needs Linux or macOS, and 2 GB in the temporary folder. This process imports nothing large,
because a child's peak memory starts from its parent's.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import in_own_process, print_machine, print_table, timed

N_COLUMNS = 20
BLOCK_ROWS = 100_000


def elmwood(*words):
    """Run the command; return its output, its seconds and its peak memory in MB."""

    def run(log):
        line = [sys.executable, "-m", "elmwood", *map(str, words)]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=log, text=True) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(log.read())
        return output, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)

    with tempfile.TemporaryFile("w+") as log:
        (output, megabytes), seconds = timed(run, log)
    return output, seconds, megabytes


def write_rows(path, n_rows, seed, only=None):
    """Append rows of two classes, a ball and its outside; or of `only` one of them."""
    import numpy as np
    import polars as pl

    rng, names = np.random.default_rng(seed), [f"x{k}" for k in range(N_COLUMNS)]
    with Path(path).open("ab") as file:
        while n_rows > 0:
            X = rng.normal(size=(BLOCK_ROWS, N_COLUMNS))
            y = np.where(np.square(X[:, :5]).sum(axis=1) < 4.35, "inside", "outside")
            rows = pl.DataFrame(X, names).with_columns(y=y)
            rows = (rows.filter(y=only) if only else rows).head(n_rows)
            rows.write_csv(file, include_header=not file.tell())
            file.seek(0, os.SEEK_END)
            n_rows -= rows.height


def reader_and_library(model, path):
    """Return the seconds that Polars takes to read a file, and the library to predict it."""
    import polars as pl

    from elmwood import load

    frame, reading = timed(pl.read_csv, path)
    return reading, timed(load(model).model.predict, frame.drop("y").to_numpy())[1]


def help_time(folder):
    for words in (["--help"], ["fit", "--help"]):
        seconds = statistics.median(elmwood(*words)[1] for _ in range(7))
        yield f"`{' '.join(words)}`", f"{seconds:.2f} s", "under 0.3 s"


def titanic(folder):
    source = Path(os.environ.get("ELMWOOD_DATA", ""), "tables", "titanic.csv")
    if not source.exists():
        yield "Titanic", "skipped: set ELMWOOD_DATA", ""
        return
    header, *lines = source.read_text().splitlines()
    train, test, model = folder / "train.csv", folder / "test.csv", folder / "titanic.elm"
    times, scores, cut = [], [], len(lines) * 3 // 4
    for seed in range(3):
        random.Random(seed).shuffle(lines)
        train.write_text("\n".join([header, *lines[:cut]]))
        test.write_text("\n".join([header, *lines[cut:]]))
        times.append(elmwood("fit", train, "--target", "Survived", "-o", model)[1])
        scores.append(json.loads(elmwood("evaluate", model, test, "--json")[0])["accuracy"])
    yield "Titanic, accuracy on three 75/25 splits", ", ".join(f"{s:.3f}" for s in scores), "0.78"
    yield "Titanic, `fit`", f"{statistics.median(times):.1f} s", "under 5 s"


def predict(folder):
    small, rows, model = folder / "small.csv", folder / "rows.csv", folder / "small.elm"
    in_own_process(write_rows, small, 20_000, 0)
    in_own_process(write_rows, rows, 1_000_000, 1)
    elmwood("fit", small, "--target", "y", "--model", "elm", "-o", model)
    _, seconds, megabytes = elmwood("predict", model, rows, "-o", folder / "out.csv", "--quiet")
    reading, predicting = in_own_process(reader_and_library, model, rows)
    rows.unlink()
    yield "`predict`, 1,000,000 × 20: memory", f"{megabytes:.0f} MB", "under 500 MB"
    parts = f"Polars {reading:.1f} s + library {predicting:.1f} s"
    ratio = f"{seconds:.1f} s, {seconds / (reading + predicting):.2f} × ({parts})"
    yield "`predict`, 1,000,000 × 20: time", ratio, "1.3 ×"
    start = elmwood("predict", model, small, "-o", folder / "few.csv", "--quiet")[1]
    yield "`predict`, 20,000 × 20, which is nearly all start-up", f"{start:.1f} s", ""


def large(folder):
    rows, test, model = folder / "large.csv", folder / "new.csv", folder / "large.elm"
    for seed, label in enumerate(["inside", "outside"]):
        in_own_process(write_rows, rows, 2_550_000, seed, label)
    in_own_process(write_rows, test, 50_000, 2)
    flags = "--model elm"
    name = f"`fit {flags}`, {rows.stat().st_size / 1e9:.1f} GB sorted by class"
    _, seconds, megabytes = elmwood("fit", rows, "--target", "y", *flags.split(), "-o", model)
    rows.unlink()
    accuracy = json.loads(elmwood("evaluate", model, test, "--json")[0])["accuracy"]
    yield name, f"{megabytes:.0f} MB, {seconds:.0f} s, accuracy {accuracy:.3f}", "under 1 GB"


PARTS = {"help": help_time, "titanic": titanic, "predict": predict, "large": large}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    arguments = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        parts = [PARTS[name](Path(folder)) for name in arguments.parts or PARTS]
        print_table(["What", "Measured", "Target"], (row for part in parts for row in part))
