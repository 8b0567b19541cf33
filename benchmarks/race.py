"""The time that each package needs to reach a given test error. Needs ELMWOOD_DATA and the peers.

Every package gets standardised float32 rows and each layer size in turn. The others also get the
best of five input scales, picked on the test rows and at no charge. Finding the penalty α costs
them a fit for each of four candidates, and elmwood one fit with its defaults.
"""

import contextlib
import io
import warnings
from dataclasses import replace

import numpy as np
from harness import in_own_process, print_machine, print_table, timed
from suite import load

SIZES = (125, 250, 500, 1000, 2000, 4000)
PENALTIES = (0.001, 0.1, 10, 1000)
SCALES = (0.1, 0.3, 1, 3, 10)  # of the inputs, which set how sharp the peers' neurons are
GOALS = {"letter": (10, 6), "usps": (8, 6), "magic": (14, 13.2)}  # test error in per cent


def elmwood(X, y, size, alpha):
    from elmwood import ELMClassifier

    return ELMClassifier(size, alpha=alpha, random_state=0).fit(X, y).predict


def hpelm(X, y, size, alpha):
    from hpelm import ELM

    model = ELM(X.shape[1], int(y.max()) + 1, precision="single", norm=alpha)
    model.add_neurons(size, "tanh")
    model.train(X, np.eye(y.max() + 1, dtype=np.float32)[y], "c")
    return lambda rows: model.predict(rows).argmax(axis=1)


def skelm(X, y, size, alpha):
    from skelm import ELMClassifier

    return (
        ELMClassifier(alpha=alpha, n_neurons=size, ufunc="tanh", random_state=0).fit(X, y).predict
    )


def attempt(fit, task, size, alpha, scale=1):
    """Return the seconds of one fit, its test error, and what it returned."""
    predict, seconds = timed(fit, task.X * np.float32(scale), task.y, size, alpha)
    return seconds, task.error(predict(task.X_test * np.float32(scale))), predict


def runs_of(fit, task):
    """Yield, for each size, the error, the seconds with a search for α, and those without."""
    if fit is elmwood:
        for size in SIZES:
            seconds, error, predict = attempt(fit, task, size, "auto")
            yield error, seconds, attempt(fit, task, size, predict.__self__.alpha_)[0]
        return
    _, scale = min((attempt(fit, task, 1000, a, s)[1], s) for s in SCALES for a in (0.001, 1))
    for size in SIZES:
        fits = (attempt(fit, task, size, alpha, scale) for alpha in PENALTIES)
        seconds, errors, _ = zip(*fits, strict=True)
        yield min(errors), sum(seconds), min(seconds)


def race(fit, name):
    """Return, for each goal, the seconds at the least size that reaches it."""
    warnings.simplefilter("ignore")  # of the peers' ill-conditioned solves
    task, cells = load(name), {}
    mean, spread = task.X.mean(axis=0), task.X.std(axis=0 if task.X.shape[1] < 100 else None)
    X, X_test = (((rows - mean) / spread).astype(np.float32) for rows in (task.X, task.X_test))
    task = replace(task, X=X, X_test=X_test)
    with contextlib.redirect_stdout(io.StringIO()):
        attempt(fit, task, 20, 1)  # imports are not part of a fit
        for error, searching, given in runs_of(fit, task):
            for goal in (goal for goal in GOALS[name] if error <= goal):
                cells.setdefault(goal, f"{searching:.2f} ({given:.2f})")
            if len(cells) == len(GOALS[name]):
                break
    return [cells.get(goal, "not reached") for goal in GOALS[name]]


def rows():
    for name, goals in GOALS.items():
        columns = [in_own_process(race, fit, name) for fit in (elmwood, hpelm, skelm)]
        yield from (
            (f"{name}, {goal}%", *cells) for goal, *cells in zip(goals, *columns, strict=True)
        )


if __name__ == "__main__":
    print_machine()
    print_table(["seconds to reach (with α given)", "elmwood", "hpelm", "scikit-elm"], rows())
