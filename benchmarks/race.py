"""The time that each package needs to reach a given test error. Needs ELMWOOD_DATA and the peers.

Every package gets standardised float32 rows and each layer size in turn. The others also get the
best of five input scales and four penalties, picked on the test rows and at no charge. elmwood runs
on its defaults, which search for a penalty, and again with that penalty given.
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


PEERS = {"hpelm": hpelm, "scikit-elm": skelm}


def attempt(fit, task, size, alpha, scale=1):
    """Return the seconds of one fit, its test error, and what it returned."""
    predict, seconds = timed(fit, task.X * np.float32(scale), task.y, size, alpha)
    return seconds, task.error(predict(task.X_test * np.float32(scale))), predict


def runs_of(way, task):
    """Yield the fits that compete at each size."""
    if way in PEERS:
        fit = PEERS[way]
        _, scale = min((attempt(fit, task, 1000, a, s)[1], s) for s in SCALES for a in (0.001, 1))
        yield from ([attempt(fit, task, size, a, scale) for a in PENALTIES] for size in SIZES)
        return
    for size in SIZES:
        searched = attempt(elmwood, task, size, "auto")
        alpha = searched[2].__self__.alpha_
        yield [searched if way == "elmwood" else attempt(elmwood, task, size, alpha)]


def race(way, name):
    """Return, for each goal, the seconds of the quickest single fit that reaches it."""
    warnings.simplefilter("ignore")  # of the peers' ill-conditioned solves
    task, runs = load(name), []
    mean, spread = task.X.mean(axis=0), task.X.std(axis=0 if task.X.shape[1] < 100 else None)
    X, X_test = (((rows - mean) / spread).astype(np.float32) for rows in (task.X, task.X_test))
    task = replace(task, X=X, X_test=X_test)
    with contextlib.redirect_stdout(io.StringIO()):
        attempt(PEERS.get(way, elmwood), task, 20, 1)  # imports are not part of a fit
        for fits in runs_of(way, task):
            runs += [each[:2] for each in fits]
            if min(error for _, error in runs) <= min(GOALS[name]):
                break
    times = [[seconds for seconds, error in runs if error <= goal] for goal in GOALS[name]]
    missed = f"not reached ({min(error for _, error in runs):.1f}%)"
    return [f"{min(each):.2f}" if each else missed for each in times]


def rows(ways):
    for name, goals in GOALS.items():
        columns = [in_own_process(race, way, name) for way in ways]
        yield from (
            (f"{name}, {goal}%", *cells) for goal, *cells in zip(goals, *columns, strict=True)
        )


if __name__ == "__main__":
    print_machine()
    ways = ["elmwood", "elmwood, α given", *PEERS]
    print_table(["seconds to reach", *ways], rows(ways))
