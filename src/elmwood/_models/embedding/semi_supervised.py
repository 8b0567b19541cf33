"""A classifier that learns from unlabelled rows too."""

import warnings
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.base import training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.ridge import RidgeEstimator
from elmwood._core.estimator.targets import Classifier
from elmwood._core.features.scaler import SCALINGS
from elmwood._models.elm.hidden_layer import draw_layer, fitted_layer
from elmwood._models.embedding.landmarks import graph_of
from elmwood._models.embedding.smoothness import (
    STRENGTHS,
    fit_smoothly,
    laplacian_family,
    spectral_family,
)
from elmwood._utils.inputs import as_targets, check_rows, find_missing
from elmwood._utils.labels import Labels, apply_class_weight, check_partial_labels
from elmwood._utils.options import check_choice, check_number, is_auto, make_rng
from elmwood._utils.types import Table


@estimator
class SemiSupervisedELMClassifier(Classifier, RidgeEstimator):
    """A classifier for few labelled rows among many unlabelled ones. It predicts new rows too.

    A graph links similar rows, and the model is encouraged to vary little along it. Fits of several
    strengths, "not at all" among them, are averaged by their leave-one-out log loss.

    Parameters
    ----------
    method : {"spectral", "laplacian"}, default="spectral"
        "spectral" adds the graph's spectral-regression embedding to the hidden outputs.
        "laplacian" is SS-ELM, which penalises differences across the graph's links.
    unlabeled : object, default=-1
        The value of `y` that means no label, as None and NaN always do. If −1 would leave only
        one class, it is taken for a class, with a warning.
    smoothness : float or "auto", default="auto"
        The weight of the graph, from 0 to about 1e6. For "laplacian" it is λ/α, in units of one
        over the largest eigenvalue of ``HᵀLH``.
    {n_neighbors, affinity, n_neurons, hidden_layer, scaling, alpha, class_weight}
    {store_rows, n_jobs, verbose, random_state}

    Attributes
    ----------
    transduction_ : ndarray of shape (n_rows,)
        The label of each training row: as given, or else predicted.
    smoothness_ : float
        The weight of the graph in the fit that has the largest share. `alpha_` is that fit's too.
    {classes_, graph_, graph_rows_, hidden_layer_, alpha_, coef_, intercept_}
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from elmwood import SemiSupervisedELMClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> few = np.where(np.arange(len(y)) < 50, y, -1)
    >>> model = SemiSupervisedELMClassifier(random_state=0).fit(X, few)
    >>> bool(np.mean(model.transduction_ == y) > 0.88)
    True
    """

    method: str = "spectral"
    _: KW_ONLY
    unlabeled: Any = -1
    smoothness: float | str = "auto"
    n_neighbors: int | str = "auto"
    affinity: Any = "heat"
    n_neurons: int | str = "auto"
    hidden_layer: Any = None
    scaling: str | None = "auto"
    alpha: Any = "auto"
    class_weight: Any = None
    store_rows: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    hidden_layer_ = property(fitted_layer)
    _multilabel = False

    @training
    def fit(self, X: Table, y: Table) -> Self:  # type: ignore[override]
        """Learn from all the rows, and from the labels that some have.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, none missing.
        y : array-like of shape (n_rows,)
            Class labels, with None, NaN or `unlabeled` for the other rows.

        Returns
        -------
        self
        """
        method = check_choice("method", self.method, ("laplacian", "spectral"))
        scaling, strengths = check_choice("scaling", self.scaling, SCALINGS), self._strengths()
        X = check_rows(self, X, reset=True)
        everyone = self._labels(y, X.shape[0])
        known = everyone.codes >= 0
        labels = Labels(everyone.classes, everyone.codes[known])
        coding = ClassCoding.of(labels)
        weights = apply_class_weight(self.class_weight, labels, None)
        targets = coding.targets(labels.codes)
        problem = self._problem(X[np.flatnonzero(known)], targets, weights, wants_held_out=True)

        all_rows = self._problem(X, None, None)
        layer, workers = draw_layer(self, all_rows), problem.workers
        rng = make_rng(self.random_state)
        graph = graph_of(X, self.n_neighbors, self.affinity, scaling, rng, workers, known)
        if method == "laplacian":
            family = laplacian_family(layer, X, graph, workers)
        else:
            family = spectral_family(layer, X, graph, len(labels.classes), rng, workers)
        loss_of = partial(coding.least_log_loss, codes=labels.codes)
        fit, self.smoothness_ = fit_smoothly(layer, family, strengths, problem, loss_of, rng)
        self._keep(all_rows, fit, coding.calibrated(fit.held_out, labels.codes))
        self._keep_profile(X, None, None)
        self.graph_, self.graph_rows_ = graph.links, graph.rows
        self.transduction_ = coding.labels(fit.model.outputs(X, workers))
        self.transduction_[known] = labels.classes[labels.codes]
        return self

    def _strengths(self) -> tuple[float, ...]:
        if is_auto(self.smoothness):
            return STRENGTHS
        return (check_number('smoothness, if not "auto",', self.smoothness, at_least=0),)

    def _labels(self, y: Table, n_rows: int) -> Labels:
        values = as_targets(y, n_rows, one_column=True)
        present = set(values[~find_missing(values)].tolist())
        has_text = any(isinstance(each, str) for each in present)
        if self.unlabeled == -1 and len(present) == 2 and -1 in present and not has_text:
            warnings.warn(
                "Reading -1 as unlabelled would leave one class, so it is taken for a class. Pass "
                "unlabeled=None to say so, and mark unlabelled rows with NaN.",
                stacklevel=2,
            )
            return check_partial_labels(values, n_rows, None)
        return check_partial_labels(values, n_rows, self.unlabeled)
