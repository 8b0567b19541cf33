"""Writing the reproduction's tables as Markdown and CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from elmwood._models.markov.reproduction.experiment import (
    FLIP_RATES,
    PUBLISHED,
    SAMPLINGS,
    TITLES,
    Experiment,
    Result,
)
from elmwood._models.markov.reproduction.statistics import (
    Scores,
    deviation,
    learning_rate,
    paired_interval,
)
from elmwood._utils.files import write_atomically

# Each chain against plain sampling, and the paper's chain against sampling with the same quota.
_CONTRASTS = (("markov", "iid"), ("markov", "balanced"), ("markov_no_quota", "iid"))

_GUESSES = """\
- **The binary tasks.** Waveform: class 0. Abalone: 10 rings or more, without the sex column.
  Magic: gamma rays. Letter: A to M. Shuttle: class 1, on the 14,500 rows of its test file.
- **The split** is one random split of the paper's sizes, the same in every repeat. So the
  intervals cover the randomness of sampling and of the neurons, but not of the test rows.
- **The layer** has {n_neurons} neurons, half square and half Gaussian, with every parameter from
  U[0, 1], on columns scaled to [0, 1] over the training split. The intercept is unpenalised.
- **λ** is {lam}.
- **i.i.d. rows** are drawn without replacement, and their model is also the chain's pilot.
- **Step 5** of the paper's Table 1 is garbled. A proposal is accepted with probability min(1, γ);
  after 5 refusals in a row, γ is multiplied by 1.2. Only accepted rows are recorded, a row may
  recur, and each class stops at m/2 rows.
- **Figures 2 to 5** are drawn as each repeat's error, with a band of one standard deviation.
"""


def write_tables(folder: Path, results: list[Result], settings: Experiment) -> None:
    """Write every repeat, the paper's cells, and every paired difference."""
    scores = Scores(results)
    _write_csv(folder / "repeats.csv", Result._fields, results)
    cells = product(scores.datasets, settings.sizes, SAMPLINGS[:2])
    _write_csv(
        folder / "tables.csv",
        ("dataset", "m", "sampling", "mean", "std"),
        ((*cell, scores.errors(*cell).mean(), deviation(scores.errors(*cell))) for cell in cells),
    )
    _write_csv(
        folder / "differences.csv",
        ("dataset", "m", "flipped", "sampling", "against", "difference", "low", "high"),
        (
            (name, m, rate, *pair, *_difference(scores, name, m, rate, pair))
            for name, (m, rate), pair in product(scores.datasets, _cases(settings), _CONTRASTS)
        ),
    )


def paper_tables(scores: Scores, settings: Experiment) -> str:
    """Return the paper's Tables 3 and 4 beside our figures."""
    header = ["data", "paper i.i.d.", "paper Markov", "i.i.d.", "Markov", "Markov − i.i.d."]

    def rows(m: int) -> Iterator[list[str]]:
        for name in scores.datasets:
            ours = [scores.errors(name, m, sampling) for sampling in SAMPLINGS[:2]]
            theirs = [_spread(*cell) for cell in PUBLISHED.get((name, m), ())] or ["", ""]
            spreads = [_spread(errors.mean(), deviation(errors)) for errors in ours]
            yield [name, *theirs, *spreads, _interval(scores, name, m, 0.0, _CONTRASTS[0])]

    numbers = {1000: " (Table 3)", 1500: " (Table 4)"}
    return "\n".join(
        f"## Misclassification rate with {m:,} rows{numbers.get(m, '')}\n\n"
        + _table(header, rows(m))
        for m in settings.sizes
    )


def report(scores: Scores, settings: Experiment, notes: list[str], pictures: list[str]) -> str:
    """Return the whole report."""
    parts = [
        "# ELM with Markov sampling, reproduced\n",
        "Yuan, Chen, Zhou, Deng and Zou, *Generalization ability of extreme learning machine with "
        f"uniformly ergodic Markov chains*, Neurocomputing, 2015. Repeats: {settings.repeats}. "
        "Cells are means ± standard deviations. Differences are paired, with 95% confidence "
        "intervals; a negative one favours the chain.\n",
        "".join(f"- {note}\n" for note in notes),
        paper_tables(scores, settings),
        *(_controls(scores, m, rate) for m, rate in _cases(settings)),
        _rates(scores, settings),
        "## What the paper leaves open, and our guesses\n",
        guesses(settings),
        *(f"![{Path(name).stem}]({name})\n" for name in pictures),
    ]
    return "\n".join(parts)


def guesses(settings: Experiment) -> str:
    """Return the list of what the paper does not say."""
    lam = settings.lam
    chosen = "chosen by leave-one-out error on each sample" if lam is None else f"{lam:g}"
    return _GUESSES.format(n_neurons=settings.n_neurons, lam=chosen)


def _cases(settings: Experiment) -> list[tuple[int, float]]:
    return [(m, 0.0) for m in settings.sizes] + [(settings.sizes[0], rate) for rate in FLIP_RATES]


def _controls(scores: Scores, m: int, rate: float) -> str:
    labels = f"{rate:.0%} of training labels flipped" if rate else "clean labels"
    contrasts = [" − ".join(TITLES[each] for each in pair) for pair in _CONTRASTS]
    rows = (
        [
            name,
            *(f"{scores.errors(name, m, sampling, rate).mean():.4f}" for sampling in SAMPLINGS),
            *(_interval(scores, name, m, rate, pair) for pair in _CONTRASTS),
        ]
        for name in scores.datasets
    )
    header = ["data", *TITLES.values(), *contrasts]
    return f"## Controls: {m:,} rows, {labels}\n\n" + _table(header, rows)


def _rates(scores: Scores, settings: Experiment) -> str:
    m = np.array(settings.all_sizes)
    rows = []
    for name, sampling in product(scores.datasets, SAMPLINGS[:2]):
        rate = learning_rate(list(m), scores.mean_losses(name, list(m), sampling))
        rows.append([name, TITLES[sampling], f"{rate.exponent:.2f}", f"{rate.r_squared:.3f}"])
    return (
        f"## Learning rate\n\nThe test squared loss (of outputs clipped to ±1) for m from {m[0]} "
        f"to {m[-1]:,} is fitted by a + b·m^(−p), and by the paper's a + b·log(m)/m, which over "
        f"this range falls like p = {learning_rate(list(m), np.log(m) / m).exponent:.2f}.\n\n"
    ) + _table(["data", "sampling", "observed p", "R² of log(m)/m"], rows)


def _difference(
    scores: Scores, name: str, m: int, rate: float, pair: tuple[str, str]
) -> tuple[float, float, float]:
    return paired_interval(*(scores.errors(name, m, sampling, rate) for sampling in pair))


def _interval(scores: Scores, name: str, m: int, rate: float, pair: tuple[str, str]) -> str:
    mean, low, high = _difference(scores, name, m, rate, pair)
    return f"{mean:+.4f}" + ("" if np.isnan(low) else f" [{low:+.4f}, {high:+.4f}]")


def _spread(mean: float, std: float) -> str:
    return f"{mean:.4f}" + ("" if np.isnan(std) else f" ± {std:.4f}")


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    with write_atomically(path) as file:
        file.write(text.getvalue().encode())
