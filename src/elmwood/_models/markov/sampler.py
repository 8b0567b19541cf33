"""Choosing training rows with a Markov chain, as a resampler."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from elmwood._core.estimator.base import Estimator, training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._core.estimator.stages import inner_estimator
from elmwood._models.elm.estimators import ELMClassifier, ELMRegressor
from elmwood._models.markov.chain import REFUSALS, Rule, effective_sample_size, run_chain
from elmwood._models.markov.energies import ENERGIES, class_energies, regression_energies
from elmwood._models.markov.quotas import check_balance, class_quotas
from elmwood._models.markov.subsets import fit_on_rows, take_rows, use_rows
from elmwood._utils.inputs import as_targets, check_numeric_targets, check_rows
from elmwood._utils.labels import Labels, check_labels, looks_continuous
from elmwood._utils.options import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_size,
    make_rng,
)
from elmwood._utils.types import Array, Table

DEFAULT_SAMPLES = 2000


@estimator
class MarkovSampler(Estimator):
    """Choose rows with a Markov chain that prefers those which a pilot model finds easy.

    From a random row, the chain proposes another uniformly and moves to it with probability
    ``min(1, exp((energy(current) − energy(proposed)) / temperature))``. Only proposed rows are
    scored, so a memory-mapped array is barely read. It works in an imbalanced-learn pipeline.

    Parameters
    ----------
    n_samples : int or "auto", default="auto"
        Rows to record, counting repeats. "auto" is 2,000, or the number of rows if that is less.
    estimator : classifier or regressor, optional
        The pilot, which also says whether `y` holds classes. By default an `ELMRegressor` if `y`
        has fractions, several columns or many numbers that occur only once, otherwise an
        `ELMClassifier`. A `FrozenEstimator` is used as it is.
    n_pilot : int or "auto", default="auto"
        Uniformly drawn rows to fit the pilot on. "auto" is `n_samples`.
    balance : bool or "proportional", default=False
        Quotas for the classes. True gives each the same number of rows, as in the paper.
        "proportional" keeps their shares of `y`, with at least one row each. Without quotas, rare
        classes become rarer, since the pilot finds them hard.
    energy : {"squared", "hinge", "margin"}, default="squared"
        "squared" is the paper's loss: the squared distance from the scores to the class's ±1
        code, or the squared error in standard units. "margin" is the distance to the decision
        boundary, which seeks hard rows where the losses avoid them.
    temperature : float, default=1.0
        Divides the energies. Higher is closer to uniform sampling.
    patience : int, default=5
        Refusals in a row after which `boost`, or "force", applies.
    boost : float, default=1.2
        Multiplies the probability of moving once patience has run out. 1 turns it off.
    on_refusal : {"skip", "repeat", "force"}, default="skip"
        "skip" records accepted rows only, as in the paper. "repeat" records the current row
        again, as in the textbook chain. "force" skips until patience runs out, then accepts.
    replace : bool, default=True
        Whether a row may be recorded more than once.
    {store_rows, random_state}

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_samples,)
        The recorded rows, in the chain's order.
    energies_ : ndarray of shape (n_samples,)
        Their energies.
    estimator_ : classifier or regressor
        The fitted pilot.
    pilot_indices_ : ndarray of shape (n_pilot,)
        The rows that it was fitted on.
    target_scale_ : ndarray of shape (n_targets,) or ()
        For a regression, the standard units in which errors become energies.
    acceptance_rate_ : float
        The share of proposals accepted.
    n_proposals_ : int
        The number of proposals made.
    n_distinct_ : int
        The number of different rows recorded.
    effective_sample_size_ : float
        The number of independent draws that would estimate the mean energy as well.
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from elmwood import MarkovSampler
    >>> from elmwood.datasets import make_waveform
    >>> X, y = make_waveform(5000, random_state=0)
    >>> X_few, y_few = MarkovSampler(300, balance=True, random_state=0).fit_resample(X, y)
    >>> X_few.shape, [int((y_few == label).sum()) for label in range(3)]
    ((300, 21), [100, 100, 100])
    >>> sampler = MarkovSampler(300, balance="proportional", random_state=0)
    >>> _, few = sampler.fit_resample(X, y == 0)
    >>> round(float(few.mean()), 2) == round(float((y == 0).mean()), 2)
    True
    """

    n_samples: int | str = "auto"
    _: KW_ONLY
    estimator: Any = None
    n_pilot: int | str = "auto"
    balance: bool | str = False
    energy: str = "squared"
    temperature: float = 1.0
    patience: int = 5
    boost: float = 1.2
    on_refusal: str = "skip"
    replace: bool = True
    store_rows: bool = False
    random_state: Any = None

    _function_kind = BaseEstimator

    estimator_ = property(inner_estimator)

    @training
    def fit(self, X: Table, y: Table) -> Self:
        """Fit the pilot and run the chain.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Anything that the pilot takes. Rows that are never proposed are never checked.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Class labels, or numeric targets.

        Returns
        -------
        self
        """
        X = self._check_table(X, reset=True)
        pilot = self._default_pilot(y, X.shape[0]) if self.estimator is None else self.estimator
        if not (hasattr(pilot, "fit") and (is_classifier(pilot) or is_regressor(pilot))):
            raise ValueError(f"estimator must be a classifier or a regressor; got {pilot!r}.")
        check = check_labels if is_classifier(pilot) else check_numeric_targets
        return self._sample(X, check(y, X.shape[0]), pilot, make_rng(self.random_state))

    def fit_resample(self, X: Table, y: Table) -> tuple[Table, Table]:
        """Run the chain, and return the rows that it recorded.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Anything that the pilot takes.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Class labels, or numeric targets.

        Returns
        -------
        X_resampled, y_resampled
            Data frames and series stay what they were.
        """
        self.fit(X, y)
        return take_rows(X, self.sample_indices_), take_rows(y, self.sample_indices_)

    def energies(self, X: Table, y: Table) -> Array:
        """Return the energy of every row, as `elmwood.theory` takes them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows to score with the fitted pilot.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Their labels or targets.

        Returns
        -------
        ndarray of shape (n_rows,)
            Already divided by `temperature`.
        """
        self._require_fit()
        X = self._check_table(X, reset=False)
        if is_classifier(self.estimator_):
            targets: Labels | Array = check_labels(y, X.shape[0], at_least=1)
        else:
            targets = check_numeric_targets(y, X.shape[0])
        return self._energy_of(X, targets)(np.arange(X.shape[0])) / self.temperature

    def _check_table(self, X: Table, reset: bool) -> Table:
        if nw.dependencies.is_into_dataframe(X):  # the pilot may want its names and its text
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return check_rows(self, X, reset=reset, finite=False)

    def _default_pilot(self, y: Table, n_rows: int) -> Any:
        values = as_targets(y, n_rows)
        kind = ELMRegressor if values.size > n_rows or looks_continuous(values) else ELMClassifier
        return kind(store_rows=self.store_rows)

    def _sample(
        self, X: Table, targets: Labels | Array, pilot: Any, rng: np.random.Generator
    ) -> Self:
        n_rows, rule = X.shape[0], self._rule(isinstance(targets, Labels))
        n_samples = _within_rows("n_samples", self.n_samples, DEFAULT_SAMPLES, n_rows)
        n_pilot = _within_rows("n_pilot", self.n_pilot, n_samples, n_rows)
        groups, quotas = np.broadcast_to(0, n_rows), np.array([n_samples])
        if isinstance(targets, Labels) and self.balance:
            groups = targets.codes
            quotas = class_quotas(targets, n_samples, self.balance, rule.replace)
        if not isinstance(targets, Labels):
            self.target_scale_ = np.where(np.ptp(targets * 1.0, axis=0) > 0, targets.std(axis=0), 1)

        self.pilot_indices_ = np.sort(rng.choice(n_rows, n_pilot, replace=False))
        self._predictor = Predictor(inner=fit_on_rows(pilot, X, targets, self.pilot_indices_, rng))
        walk = run_chain(self._energy_of(X, targets), groups, quotas, rule, rng)
        self.sample_indices_, self.energies_ = walk.indices, walk.energies
        self.n_proposals_ = walk.n_proposals
        self.acceptance_rate_ = walk.n_accepted / walk.n_proposals if walk.n_proposals else 1.0
        self.n_distinct_ = len(np.unique(walk.indices))
        self.effective_sample_size_ = effective_sample_size(walk)
        self._warn_of_a_poor_sample(targets)
        return self

    def _rule(self, classes: bool) -> Rule:
        check_choice("energy", self.energy, ENERGIES)
        if ((balance := check_balance(self.balance)) or self.energy != "squared") and not classes:
            raise ValueError(
                f'balance={balance or True!r} and energies other than "squared" need classes, but '
                "the pilot is a regressor. Leave them at their defaults, or give a classifier as "
                "estimator."
            )
        rule = Rule(
            check_number("temperature", self.temperature, above=0),
            check_count("patience", self.patience),
            check_number("boost", self.boost, at_least=1),
            check_choice("on_refusal", self.on_refusal, REFUSALS),
            check_flag("replace", self.replace),
        )
        if rule.on_refusal == "repeat" and not rule.replace:
            raise ValueError('on_refusal="repeat" records rows again, so it needs replace=True.')
        return rule

    def _energy_of(self, X: Table, targets: Labels | Array) -> Callable[[Array], Array]:
        pilot = self.estimator_
        if isinstance(targets, Labels):
            known = pilot.classes_.tolist()
            if unknown := [label for label in targets.classes.tolist() if label not in known]:
                raise ValueError(f"The pilot knows the classes {known}, but not {unknown[0]!r}.")
            places = np.array([known.index(label) for label in targets.classes.tolist()])

        def score(rows: Table, indices: Array) -> Array:
            if isinstance(targets, Labels):
                return class_energies(pilot, rows, places[targets.codes[indices]], self.energy)
            return regression_energies(pilot, rows, targets[indices], self.target_scale_)

        def energy_of(indices: Array) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                energies = use_rows(lambda rows: score(rows, indices), X, indices)
            if (bad := ~np.isfinite(energies)).any():
                raise ValueError(
                    f"The pilot's loss on row {indices[bad][0]} is not finite. Check that row, or "
                    "give a pilot estimator whose outputs are bounded."
                )
            return energies

        return energy_of

    def _warn_of_a_poor_sample(self, targets: Labels | Array) -> None:
        if isinstance(targets, Labels):
            absent = np.delete(targets.classes, targets.codes[self.sample_indices_]).tolist()
            if absent:
                warnings.warn(
                    f"The chain recorded no row of the classes {absent[:10]}, which are rare or "
                    "hard for the pilot. Use balance=True, or raise n_samples.",
                    stacklevel=2,
                )
        if 10 * self.n_distinct_ < len(self.sample_indices_):
            warnings.warn(
                f"The chain recorded only {self.n_distinct_} different rows, because the pilot's "
                "losses differ greatly. Raise temperature, or use replace=False.",
                stacklevel=2,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _within_rows(name: str, value: Any, default: int, n_rows: int) -> int:
    size = check_size(name, value) or min(default, n_rows)
    if size > n_rows or not n_rows:
        raise ValueError(f"{name}={size:,} is more than the {n_rows:,} rows of X. Lower it.")
    return size
