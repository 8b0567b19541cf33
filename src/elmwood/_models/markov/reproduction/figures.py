"""Drawing the paper's figures, and two of our own."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from elmwood._models.markov.reproduction.experiment import FLIP_RATES, SAMPLINGS, TITLES, Experiment
from elmwood._models.markov.reproduction.statistics import Scores
from elmwood._utils.files import write_atomically

_SPREAD_FIGURES = {"waveform": 2, "abalone": 3, "magic": 4, "shuttle": 5}
_ERROR = "misclassification rate"


def draw_figures(folder: Path, scores: Scores, settings: Experiment) -> list[str]:
    """Write every picture that the data sets at hand allow, and return the files' names."""
    sizes = settings.all_sizes

    def error_by_size(ax: Any, name: str) -> None:
        for sampling in SAMPLINGS[:2]:
            means = [scores.errors(name, m, sampling).mean() for m in sizes]
            ax.plot(sizes, means, "o-", label=TITLES[sampling])
        ax.set(title=name, xlabel="training rows m", ylabel=_ERROR)

    def loss_by_rate(ax: Any, name: str) -> None:
        rates = np.log(sizes) / sizes
        for sampling in SAMPLINGS[:2]:
            losses = scores.mean_losses(name, sizes, sampling)
            (dots,) = ax.plot(rates, losses, "o", label=TITLES[sampling])
            ax.plot(rates, np.polyval(np.polyfit(rates, losses, 1), rates), color=dots.get_color())
        ax.set(title=name, xlabel="log(m) / m", ylabel="test squared loss")

    def error_by_noise(ax: Any, name: str) -> None:
        rates, m = (0.0, *FLIP_RATES), settings.sizes[0]
        for sampling in SAMPLINGS:
            means = [scores.errors(name, m, sampling, rate).mean() for rate in rates]
            ax.plot(rates, means, "o-", label=TITLES[sampling])
        ax.set(title=f"{name}, m = {m:,}", xlabel="share of labels flipped", ylabel=_ERROR)

    def spread(ax: Any, case: tuple[str, int]) -> None:
        for sampling in SAMPLINGS[:2]:
            errors = scores.errors(*case, sampling)
            mean, std = errors.mean(), errors.std(ddof=len(errors) > 1)
            label = f"{TITLES[sampling]}, deviation {std:.4f}"
            (line,) = ax.plot(np.arange(len(errors)) + 1, errors, ".-", linewidth=0.7, label=label)
            ax.axhspan(mean - std, mean + std, color=line.get_color(), alpha=0.15, linewidth=0)
        ax.set(title=f"{case[0]}, m = {case[1]:,}", xlabel="repeat", ylabel=_ERROR)

    pictures: dict[str, tuple[Callable[[Any, Any], None], Sequence[Any]]] = {
        "figure1.png": (error_by_size, scores.datasets),
        **{
            f"figure{number}.png": (spread, [(name, m) for m in settings.sizes])
            for name, number in _SPREAD_FIGURES.items()
            if name in scores.datasets
        },
        "learning_rate.png": (loss_by_rate, scores.datasets),
        "label_noise.png": (error_by_noise, scores.datasets),
    }
    for file, (draw, panels) in pictures.items():
        columns, rows = min(len(panels), 3), -(-len(panels) // 3)
        figure = Figure((4.4 * columns, 3.3 * rows), layout="constrained")
        for k, panel in enumerate(panels):
            ax = figure.add_subplot(rows, columns, k + 1)
            draw(ax, panel)
            ax.legend(fontsize="small")
        with write_atomically(folder / file) as picture:
            figure.savefig(picture, format="png", dpi=100)
    return list(pictures)
