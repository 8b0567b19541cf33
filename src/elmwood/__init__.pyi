# The public interface. __init__.py reads this list, and imports each name when it is first used.

from . import datasets as datasets
from . import plot as plot
from . import spectral as spectral
from . import theory as theory
from ._io.model_files.files import load as load
from ._io.model_files.files import save as save
from ._io.onnx.model import to_onnx as to_onnx
from ._io.sql.model import to_sql as to_sql
from ._models.additive.estimators import AdditiveELMClassifier as AdditiveELMClassifier
from ._models.additive.estimators import AdditiveELMRegressor as AdditiveELMRegressor
from ._models.auto.estimators import AutoELMClassifier as AutoELMClassifier
from ._models.auto.estimators import AutoELMRegressor as AutoELMRegressor
from ._models.elm.autoencoder import ELMAutoencoder as ELMAutoencoder
from ._models.elm.estimators import ELMClassifier as ELMClassifier
from ._models.elm.estimators import ELMRegressor as ELMRegressor
from ._models.elm.hidden_layer import HiddenLayer as HiddenLayer
from ._models.elm.merge import merge as merge
from ._models.embedding.neighbor_embedding import NeighborEmbedding as NeighborEmbedding
from ._models.embedding.semi_supervised import (
    SemiSupervisedELMClassifier as SemiSupervisedELMClassifier,
)
from ._models.embedding.spectral_regression import SpectralRegression as SpectralRegression
from ._models.embedding.unsupervised import UnsupervisedELM as UnsupervisedELM
from ._models.explanation.explain import Explanation as Explanation
from ._models.explanation.explain import explain as explain
from ._models.forecast.estimator import ELMForecaster as ELMForecaster
from ._models.kernel.estimators import KernelELMClassifier as KernelELMClassifier
from ._models.kernel.estimators import KernelELMRegressor as KernelELMRegressor
from ._models.markov.estimators import MarkovELMClassifier as MarkovELMClassifier
from ._models.markov.estimators import MarkovELMRegressor as MarkovELMRegressor
from ._models.markov.sampler import MarkovSampler as MarkovSampler
from ._models.novelty.estimator import OneClassELM as OneClassELM
from ._models.table.encoder import TableEncoder as TableEncoder
from ._models.variants.growing import GrowingELMClassifier as GrowingELMClassifier
from ._models.variants.growing import GrowingELMRegressor as GrowingELMRegressor
from ._models.variants.pruned import PrunedELMClassifier as PrunedELMClassifier
from ._models.variants.pruned import PrunedELMRegressor as PrunedELMRegressor
from ._models.variants.ranker import ELMRanker as ELMRanker
from ._models.variants.robust import RobustELMRegressor as RobustELMRegressor
from ._models.variants.sparse import SparseELMClassifier as SparseELMClassifier
from ._report.check import Drift as Drift
from ._report.check import check as check
from ._report.evaluation import Evaluation as Evaluation
from ._report.evaluation import evaluate as evaluate

__version__: str
__all__: list[str]
