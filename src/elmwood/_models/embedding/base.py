"""What the embeddings share."""

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.ridge import RidgeEstimator
from elmwood._models.elm.hidden_layer import fitted_layer
from elmwood._utils.types import Array, Table


class Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A transformer whose outputs are those of a fitted function."""

    def transform(self, X: Table) -> Array:
        """Place rows, seen or new, in the embedding.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows to place.

        Returns
        -------
        ndarray of shape (n_rows, n_components_)
        """
        return self._outputs(X)

    @property
    def n_components_(self) -> int:
        """The number of coordinates."""
        return self._function.n_outputs

    @property
    def _n_features_out(self) -> int:
        return self.n_components_


class RidgeEmbedding(Embedding, RidgeEstimator):
    """An embedding whose coordinates are a readout itself."""

    hidden_layer_ = property(fitted_layer)
