"""An ELM trained on the rows that a Markov chain picks."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.base import Estimator, training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._core.estimator.stages import inner_estimator
from elmwood._core.estimator.targets import Classifier, Regressor
from elmwood._models.elm.estimators import ELMClassifier, ELMRegressor
from elmwood._models.markov.correction import (
    can_shift,
    fold_into_intercepts,
    matched_rows,
    reweighted,
)
from elmwood._models.markov.energies import class_scores
from elmwood._models.markov.quotas import check_balance
from elmwood._models.markov.sampler import MarkovSampler
from elmwood._models.markov.subsets import fit_on_rows, use_rows, with_every_class
from elmwood._utils.inputs import check_numeric_targets, check_rows
from elmwood._utils.labels import Labels, check_labels
from elmwood._utils.options import make_rng
from elmwood._utils.types import Array, Matrix, Table

_HOLDOUT_ROWS = 2000


@estimator
class MarkovEstimator(Estimator):
    """Pilot, chain and final model."""

    n_samples: int | str = "auto"
    _: KW_ONLY
    estimator: Any = None
    balance: bool | str = False
    sampler: MarkovSampler | None = None
    store_rows: bool = False
    random_state: Any = None

    _function_kind = BaseEstimator

    estimator_ = property(inner_estimator)

    def _fit_chain(self, X: Matrix, targets: Labels | Array, default: Any) -> tuple[Array, Array]:
        """Fit the final model, and return uniformly drawn rows and some that it has not seen."""
        model = default if self.estimator is None else self.estimator
        sampler = MarkovSampler() if self.sampler is None else self.sampler
        if not isinstance(sampler, MarkovSampler):
            raise ValueError(f"sampler must be a MarkovSampler or None; got {sampler!r}.")
        pilot = model if sampler.estimator is None else sampler.estimator
        suits = is_classifier if is_classifier(self) else is_regressor
        for each in (model, pilot):
            if not (hasattr(each, "fit") and suits(each)):
                raise ValueError(f"estimator must be like {default!r}; got {each!r}.")
        # This estimator's own options win wherever they differ from their defaults.
        own, defaults = self.get_params(deep=False), MarkovSampler().get_params()
        shared = ("n_samples", "balance", "store_rows", "random_state")
        given = {k: own[k] for k in shared if own[k] is not None and own[k] != defaults[k]}
        self.sampler_ = clone(sampler).set_params(**given)
        rng = make_rng(self.sampler_.random_state)
        self.sampler_.n_features_in_ = X.shape[1]
        self.sample_indices_ = self.sampler_._sample(X, targets, pilot, rng).sample_indices_
        self._predictor = Predictor(inner=fit_on_rows(model, X, targets, self.sample_indices_, rng))

        # The chain keeps easy rows, so an error measured on them would flatter the model.
        n_rows = X.shape[0]
        drawn = rng.choice(n_rows, min(n_rows, _HOLDOUT_ROWS + self.sampler_.n_distinct_), False)
        unseen = drawn[~np.isin(drawn, self.sample_indices_)][:_HOLDOUT_ROWS]
        return np.sort(drawn), np.sort(unseen)


@estimator
class MarkovELMClassifier(MarkovEstimator, Classifier):
    """An ELM classifier trained on a small sample that a Markov chain picks.

    A pilot is fitted on uniformly drawn rows, the chain then favours rows that the pilot gets
    right, and the final model learns from those. This can help where labels are noisy, and its
    cost barely depends on the number of rows.

    The chain thins out rare classes, so the final model's scores are shifted until its
    probabilities have the classes' shares of `y`. They are not shifted if `balance=True` or the
    estimator's `class_weight` asks for other shares, nor if it is an AutoELM or has
    ``encoding="single"``.

    Parameters
    ----------
    n_samples : int or "auto", default="auto"
        Rows to record, counting repeats. "auto" is 2,000, or the number of rows if that is less.
    estimator : classifier, default=ELMClassifier()
        The final model and, unless `sampler` has its own, the pilot.
    balance : bool or "proportional", default=False
        Quotas for the classes. "proportional" keeps their shares of `y`. True gives each the same
        number of rows, which is the paper's method, but costs accuracy where they are unbalanced.
    sampler : MarkovSampler, optional
        Sets the chain's other options. `n_samples`, `balance` and `random_state` override its
        own, unless left at their defaults.
    {store_rows, random_state}

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_samples,)
        The recorded rows. One row of any class that they lack is added for the final fit.
    sampler_ : MarkovSampler
        The fitted sampler, with the pilot and the chain's diagnostics.
    estimator_ : classifier
        The final model. If it is one of elmwood's, its intercepts hold the shift.
    holdout_error_ : float
        The error rate on up to 2,000 uniformly drawn rows outside the sample, or NaN if there are
        none. It errs high when the sample takes a large share of the rows.
    {classes_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from elmwood import MarkovELMClassifier
    >>> from elmwood.datasets import make_waveform
    >>> X, y = make_waveform(20_000, random_state=0)
    >>> MarkovELMClassifier(500, random_state=0).fit(X, y).holdout_error_ < 0.2
    True
    """

    _multilabel = False
    _shift = None  # of another library's estimator, whose intercepts are out of reach

    @training
    def fit(self, X: Table, y: Table) -> Self:  # type: ignore[override]
        """Fit the pilot, run the chain and fit the final model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale. Rows that are never drawn are never read.
        y : array-like of shape (n_rows,)
            Class labels of any type.

        Returns
        -------
        self
        """
        X = check_rows(self, X, reset=True, finite=False)
        labels = check_labels(y, X.shape[0])
        drawn, unseen = self._fit_chain(X, labels, ELMClassifier(store_rows=self.store_rows))
        coding = self._calibrate(X, labels, with_every_class(drawn, labels))
        self._predictor, self.holdout_error_ = replace(self._predictor, output=coding), np.nan
        if len(unseen):
            predicted = coding.labels(use_rows(self._scores, X, unseen))
            self.holdout_error_ = float(np.mean(predicted != labels.classes[labels.codes[unseen]]))
        return self

    def _calibrate(self, X: Matrix, labels: Labels, rows: Array) -> ClassCoding:
        """Shift the final model to the table's shares, and return the coding of its scores."""
        self.__dict__.pop("_shift", None)  # an earlier fit's
        energies = self.sampler_._energy_of(X, labels)(rows)
        matches = matched_rows(labels.codes[rows], energies, np.isin(rows, self.sample_indices_))
        scores = use_rows(self._scores, X, rows)
        held_out = reweighted(self.estimator_, scores, rows, matches, labels.codes)
        coding = ClassCoding.of(labels)
        equal_shares = check_balance(self.sampler_.balance) is True
        if equal_shares or not can_shift(self.estimator_, self.estimator):
            return coding.calibrated(held_out, labels.codes)
        coding, shift = coding.calibrated_with_shift(held_out, labels.codes)
        if not fold_into_intercepts(self.estimator_, shift):
            self._shift = shift
        return coding

    def _scores(self, X: Matrix) -> Array:
        scores = class_scores(self.estimator_, X).reshape(X.shape[0], -1)
        return scores if self._shift is None else scores + self._shift

    def _outputs(self, X: Table) -> Array:
        self._require_fit()
        return self._scores(self._rows(X))


@estimator
class MarkovELMRegressor(MarkovEstimator, Regressor):
    """An ELM regressor trained on a small sample that a Markov chain picks.

    The chain avoids rows with a large error under a pilot model, and so avoids gross outliers.

    Parameters
    ----------
    n_samples : int or "auto", default="auto"
        Rows to record, counting repeats. "auto" is 2,000, or the number of rows if that is less.
    estimator : regressor, default=ELMRegressor()
        The final model and, unless `sampler` has its own, the pilot.
    balance : bool, default=False
        Must stay False: a regression has no classes to balance.
    sampler : MarkovSampler, optional
        Sets the chain's other options. `n_samples` and `random_state` override its own, unless
        left at their defaults.
    {store_rows, random_state}

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_samples,)
        The recorded rows.
    sampler_ : MarkovSampler
        The fitted sampler, with the pilot and the chain's diagnostics.
    estimator_ : regressor
        The final model.
    holdout_error_ : float
        The root mean squared error on up to 2,000 uniformly drawn rows outside the sample, or NaN
        if there are none. It errs high when the sample takes a large share of the rows.
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import MarkovELMRegressor
    >>> X, y = make_friedman1(20_000, random_state=0)
    >>> MarkovELMRegressor(500, random_state=0).fit(X, y).score(X, y) > 0.85
    True
    """

    _resists_outliers = True

    @training
    def fit(self, X: Table, y: Table) -> Self:  # type: ignore[override]
        """Fit the pilot, run the chain and fit the final model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale. Rows that are never drawn are never read.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The targets.

        Returns
        -------
        self
        """
        X = check_rows(self, X, reset=True, finite=False)
        y = check_numeric_targets(y, X.shape[0])
        _, unseen = self._fit_chain(X, y, ELMRegressor(store_rows=self.store_rows))
        self.holdout_error_ = np.nan
        if len(unseen):
            predicted = np.reshape(use_rows(self.estimator_.predict, X, unseen), y[unseen].shape)
            self.holdout_error_ = float(np.sqrt(np.mean(np.square(predicted - y[unseen]))))
        return self

    def _answer(self, X: Table, finish: Any) -> Array:
        return self.estimator_.predict(self._rows(X))
