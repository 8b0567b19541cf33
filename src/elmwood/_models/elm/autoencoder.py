"""The ELM autoencoder of Kasun, Zhou, Huang and Vong (2013)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_array

from elmwood._core.estimator.base import training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._core.features.activations import RADIAL
from elmwood._core.features.neurons import LayerSpec
from elmwood._core.features.scaler import Scaler
from elmwood._core.linalg.penalty import check_penalty
from elmwood._core.ridge.fitting import fit_features, require_memory_to_fit
from elmwood._core.ridge.model import Hidden
from elmwood._models.elm.hidden_layer import LayerTransformer
from elmwood._utils.inputs import check_rows
from elmwood._utils.matrices import append_columns, dense
from elmwood._utils.options import make_rng
from elmwood._utils.types import Array, Matrix, Rows, Table

_NEURONS, _GAIN_ROWS = 700, 2000
_DECODER_ALPHA = 1e-6  # for each row


@estimator
class ELMAutoencoder(LayerTransformer):
    """Learn features by reconstructing the rows. A pipeline of these is the multilayer ELM.

    An orthogonal random layer gives H, and a ridge solve gives the β for which Hβ is nearest to
    the scaled rows Z. The features are then ``activation(gain * Z @ β.T)``, where the gain gives
    those products a mean square of 1.

    Parameters
    ----------
    n_neurons : int or "auto", default="auto"
        The number of features. "auto" is 700, or a quarter of the rows if that is fewer.
    activation : str or callable, default="sigmoid"
        Any of `HiddenLayer`'s functions of ``w·x + b``.
    alpha : float, default=100.0
        The penalty α in ``‖Hβ − Z‖² + α‖β‖²``. "auto" chooses it by leave-one-out error.
    {scaling, n_jobs, verbose, random_state}

    Attributes
    ----------
    components_ : ndarray of shape (n_neurons, n_features_in_)
        β.
    decoder_ : ndarray of shape (n_neurons + 1, n_features_in_)
        The weights and, last, the intercept that lead from the features back to the scaled rows.
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.pipeline import make_pipeline
    >>> from elmwood import ELMAutoencoder, ELMClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> layers = [ELMAutoencoder(100, random_state=seed) for seed in (0, 1)]
    >>> model = make_pipeline(*layers, ELMClassifier(random_state=0)).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.95
    True
    """

    n_neurons: int | str = "auto"
    _: KW_ONLY
    activation: Any = "sigmoid"
    alpha: Any = 100.0
    scaling: str | None = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    @training
    def fit(self, X: Table, y: Table = None) -> Self:
        """Learn the features, and the way back from them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, none missing.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        self
        """
        X, rng = check_rows(self, X, reset=True), make_rng(self.random_state)
        spec = LayerSpec.check(self.n_neurons, self.activation, "orthogonal", self.scaling, 1.0)
        if len(spec.activations) > 1 or spec.activations[0] in RADIAL:
            raise ValueError(
                f'activation must be one function of w·x + b, such as "sigmoid"; got '
                f"{self.activation!r}."
            )
        size = spec.n_neurons or int(np.clip(X.shape[0] // 4, 1, _NEURONS))
        problem = self._problem(X, None, None, penalty=check_penalty(self.alpha))
        require_memory_to_fit(problem, max(size, X.shape[1]))
        random = replace(spec, n_neurons=size).draw(X, None, rng)
        problem = replace(problem, Y=(scaled := _Scaled(X, random.scaler)))

        fit = fit_features(random, replace(problem, fit_intercept=False), rng)
        self.components_ = fit.model.readout.coef
        products = scaled[:: 1 + X.shape[0] // _GAIN_ROWS] @ self.components_.T
        weights = self.components_ / (np.sqrt(np.mean(np.square(products))) or 1)
        is_exact = X.shape[0] <= size or random.holds_rows  # β can then be solved for the rows
        layer = replace(random, weights=append_columns(weights, 0, 0), holds_rows=is_exact)
        self._predictor = Predictor(Hidden(layer), alpha=fit.alpha)

        decoding = replace(problem, penalty=_DECODER_ALPHA * X.shape[0])
        back = fit_features(layer, decoding, rng).model.readout
        self.decoder_ = np.vstack([back.coef, back.intercept])
        return self

    def inverse_transform(self, X: Table) -> Array:
        """Reconstruct rows from their features, by a second ridge solve that `fit` made.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_neurons)
            What `transform` gives.

        Returns
        -------
        ndarray of shape (n_rows, n_features_in_)
        """
        layer, X = self._layer, check_array(X)
        if X.shape[1] != layer.n_features:
            raise ValueError(
                f"X has {X.shape[1]:,} columns, but transform gives {layer.n_features:,}."
            )
        return layer.scaler.undone(X @ self.decoder_[:-1] + self.decoder_[-1])


@dataclass(frozen=True, eq=False)
class _Scaled:
    """The scaled rows as targets, made a block at a time."""

    X: Matrix
    scaler: Scaler

    @property
    def shape(self) -> tuple[int, ...]:
        return self.X.shape

    def __getitem__(self, rows: Rows) -> Array:
        return dense(self.scaler(self.X[rows]))
