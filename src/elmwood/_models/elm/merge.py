"""One model from several that were fitted on separate rows."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import reduce
from typing import TypeVar

import numpy as np

from elmwood._core.calibration.coding import USUAL_INVERSE_TEMPERATURE, ClassCoding
from elmwood._core.estimator.predictor import Numbers
from elmwood._core.features.layer import Layer
from elmwood._models.elm.estimators import BaseELM, ELMClassifier
from elmwood._models.elm.hidden_layer import copy_columns, require_same_columns
from elmwood._models.online.filters import Filters
from elmwood._models.online.statistics import Statistics
from elmwood._models.online.stream import Stream
from elmwood._tabular.running import GrowingColumn, RunningColumn

ELM = TypeVar("ELM", bound=BaseELM)


def merge(models: Iterable[ELM]) -> ELM:
    """Return the model that fitting all the models' rows together would have given.

    Only their sufficient statistics are added, so sites can pool models without pooling rows. The
    models are left as they were, and the result holds none of their buffered rows.

    Parameters
    ----------
    models : iterable of ELMClassifier, or of ELMRegressor
        Fitted on separate rows, with one fitted `hidden_layer` and no `forgetting`. Classifiers
        may have seen different classes.

    Returns
    -------
    ELMClassifier or ELMRegressor
        With the first model's parameters. An automatic `alpha` is chosen again from the pooled
        statistics; the temperature of the probabilities is an average of the models'.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from elmwood import ELMClassifier, HiddenLayer, merge
    >>> X, y = load_digits(return_X_y=True)
    >>> layer = HiddenLayer(300, random_state=0).fit(X[:600])
    >>> sites = [ELMClassifier(hidden_layer=layer).fit(X[k::3], y[k::3]) for k in (0, 1)]
    >>> merge(sites).score(X[2::3], y[2::3]) > 0.96
    True
    """
    if not isinstance(models, Iterable) or not (models := list(models)):
        raise ValueError("merge takes a list of one fitted model or more.")
    first = models[0]
    streams = [_stream_of(model, first, number) for number, model in enumerate(models)]
    for number, stream in enumerate(streams[1:], 1):
        _require_alike(streams[0], stream, number)
    settings, workers, coding = first._settings(), first._workers(), None
    if isinstance(first, ELMClassifier):
        coding = _pooled_coding([each._fitted().output for each in models], streams, first.encoding)
    parts = (stream.changed(settings, coding, workers).statistics for stream in streams)
    statistics = reduce(Statistics.merge, (replace(part, sample=None) for part in parts if part))
    layer = reduce(Layer.pooled, (each.layer for each in streams))
    stream = Stream(layer, settings, coding, statistics).tuned()
    merged = copy(first)._resume(stream, coding or Numbers(first._predictor.output.flat))
    for model in reversed(models):
        copy_columns(model, merged)
    return merged


def _stream_of(model: BaseELM, first: BaseELM, number: int) -> Stream:
    if not isinstance(model, BaseELM) or type(model) is not type(first):
        raise ValueError(
            "merge takes models that are all ELMClassifier or all ELMRegressor; "
            f"model {number} is of type {type(model).__name__}."
        )
    model._require_fit()
    require_same_columns(first, model, "Model 0", f"model {number}")
    if model._weight_unit != first._weight_unit:
        raise ValueError(
            f"The weights of models 0 and {number} are too extreme to be added. Divide all of them "
            "by one number, and fit again."
        )
    if _column_codes(model) != _column_codes(first):
        raise ValueError(
            f"Models 0 and {number} each encoded categories or dates in their own way. Fit one "
            "TableEncoder, and give every model its output."
        )
    state = model._state()
    if (
        isinstance(state, Filters)
        or min(state.settings.forgetting, model._settings().forgetting) < 1
    ):
        raise ValueError(
            f"Model {number} has a forgetting factor, and the rows of separate models have no "
            "common order to forget in. Merge only models with forgetting=1."
        )
    if isinstance(getattr(model, "class_weight", None), str):
        raise ValueError(
            f'Model {number} has class_weight="balanced", which weighted its rows by its own class '
            "counts. Give every model the same dict from class to weight."
        )
    return state.settled(model._workers())


def _column_codes(model: BaseELM) -> list[object]:
    """Return what a stream of dicts has made its features mean. A number is always itself."""
    encoding = model._predictor.encoding
    return [
        each.levels if isinstance(each, GrowingColumn) else each
        for each in (encoding.columns if encoding else ())
        if not isinstance(each, RunningColumn)
    ]


def _require_alike(first: Stream, other: Stream, number: int) -> None:
    if not first.layer.equals(other.layer):
        raise ValueError(
            f"Models 0 and {number} have different hidden layers. Fit one HiddenLayer, and give "
            "it to every model as hidden_layer."
        )
    if first.coding and other.coding:
        first.coding.require_same_form(other.coding)
    elif first.n_targets != other.n_targets:
        raise ValueError(
            f"Model 0 has {first.n_targets} targets, but model {number} has {other.n_targets}."
        )


def _pooled_coding(codings: list[ClassCoding], streams: list[Stream], encoding: str) -> ClassCoding:
    """Return the coding of all the classes, with the mean temperature of those that saw most."""
    pooled = reduce(lambda so_far, each: so_far.including(each.classes, encoding), codings)
    most = max(len(each.classes) for each in codings)
    if most == 1:
        return replace(pooled, inverse_temperature=USUAL_INVERSE_TEMPERATURE)
    counts = np.array([stream.statistics.count if stream.statistics else 0 for stream in streams])
    counts *= [len(each.classes) == most for each in codings]
    mean = np.average(np.log([each.inverse_temperature for each in codings]), weights=counts)
    return replace(pooled, inverse_temperature=float(np.exp(mean)))
