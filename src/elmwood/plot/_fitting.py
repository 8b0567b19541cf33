"""Pictures of how a fit went."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from elmwood.plot._canvas import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def penalty_path(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the leave-one-out error of each candidate penalty, and mark the one chosen.

    Parameters
    ----------
    model : estimator
        Fitted with ``alpha="auto"`` or a list of candidates. It may end a pipeline.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from elmwood import ELMRegressor, plot
    >>> model = ELMRegressor(50, random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> plot.penalty_path(model).get_xscale()
    'log'
    """
    need = 'a model fitted with alpha="auto" or a list of candidates'
    model = _holder(model, "loo_errors_", f"penalty_path needs {need}")
    order = np.argsort(model.alphas_)
    alphas, errors = model.alphas_[order], model.loo_errors_[order]
    ax = axes_or_new(ax)
    ax.plot(alphas, errors, ".-")
    ax.axvline(model.alpha_, color="0.2", linestyle="--", label=f"chosen: α = {model.alpha_:.3g}")
    if alphas[0] > 0:
        ax.set_xscale("log")
    elif alphas[-1] > 0:  # zero has no place on a logarithmic axis
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0][0])
    if errors.max() > 10 * errors.min() > 0:
        ax.set_yscale("log")
    ax.set(xlabel="penalty α", ylabel="leave-one-out mean squared error")
    ax.legend()
    return ax


def chain_trace(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the energy of each row that a Markov chain recorded, and their running mean.

    A mean that settles shows that the chain has mixed; flat runs show where it stuck.

    Parameters
    ----------
    model : MarkovSampler, MarkovELMClassifier or MarkovELMRegressor
        Fitted. It may end a pipeline.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from elmwood import MarkovSampler, plot
    >>> from elmwood.datasets import make_waveform
    >>> sampler = MarkovSampler(200, random_state=0).fit(*make_waveform(1000, random_state=0))
    >>> len(plot.chain_trace(sampler).lines[0].get_ydata())
    200
    """
    sampler = _holder(model, "energies_", "chain_trace needs a MarkovSampler or a Markov ELM")
    energies = sampler.energies_
    steps = np.arange(1, len(energies) + 1)
    ax = axes_or_new(ax)
    ax.plot(steps, energies, linewidth=0.6, alpha=0.6, label="recorded row")
    ax.plot(steps, np.cumsum(energies) / steps, linewidth=2, label="running mean")
    title = (
        f"{sampler.acceptance_rate_:.0%} of proposals accepted, "
        f"effective size {sampler.effective_sample_size_:,.0f}"
    )
    ax.set(xlabel="step", ylabel="energy", title=title)
    ax.locator_params("x", integer=True)
    ax.legend(loc="upper right")
    return ax


def _holder(model: Any, attribute: str, need: str) -> Any:
    """Return the estimator that has an attribute, looking inside pipelines and wrappers."""
    if hasattr(model, "fit"):
        check_is_fitted(model)
    waiting = [model]
    for each in waiting:
        if hasattr(each, attribute):
            return each
        if isinstance(each, Pipeline):
            waiting.append(each[-1])
        waiting += [getattr(each, n) for n in ("estimator_", "sampler_") if hasattr(each, n)]
    raise ValueError(f"{need}; this {type(model).__name__} has no {attribute}.")
