"""What a plain ELM does with no settings."""

import subprocess
import sys
import timeit

import numpy as np
from harness import print_machine, print_table, timed
from sklearn import datasets
from sklearn.model_selection import KFold, cross_validate

from elmwood import ELMClassifier, ELMRegressor

BUNDLED = {
    "digits": ELMClassifier,
    "wine": ELMClassifier,
    "breast_cancer": ELMClassifier,
    "diabetes": ELMRegressor,
}


def cross_validated(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    runs = [
        cross_validate(
            BUNDLED[name](random_state=seed), X, y, cv=KFold(5, shuffle=True, random_state=seed)
        )
        for seed in range(5)
    ]
    scores = [run["test_score"].mean() for run in runs]
    slowest = max(run["fit_time"].max() for run in runs)
    return (
        name,
        f"{np.mean(scores):.3f}",
        f"{min(scores):.3f} to {max(scores):.3f}",
        f"{slowest:.2f}",
    )


def latencies():
    X = np.random.default_rng(0).normal(size=(10_000, 20))
    model = ELMRegressor(1000, random_state=0).fit(X, X[:, 0])
    seconds = min(timeit.repeat(lambda: model.predict(X[:1]), number=1000, repeat=5)) / 1000
    yield "predict one row, 1,000 neurons", f"{1e6 * seconds:.0f} µs"
    lines = [
        "import elmwood",
        "from elmwood import ELMClassifier",
        "import sklearn.base, sklearn.frozen",
    ]
    runs = [
        [timed(subprocess.run, [sys.executable, "-c", line], check=True)[1] for line in lines]
        for _ in range(10)
    ]
    yield from ((f"`{line}`", f"{s:.2f} s") for line, s in zip(lines, np.min(runs, 0), strict=True))


if __name__ == "__main__":
    print_machine()
    print_table(["latency", "best time"], latencies())
    header = ["5-fold accuracy or R²", "mean of 5 seeds", "range", "slowest fit (s)"]
    print_table(header, map(cross_validated, BUNDLED))
