"""Extreme learning machines: a random hidden layer and one ridge solve.

The names in ``__all__`` are the public interface. They load when first used, so that the command
line starts without importing scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elmwood import datasets, plot, spectral, theory
    from elmwood._io.model_files.files import load, save
    from elmwood._io.onnx.model import to_onnx
    from elmwood._models.auto.estimators import AutoELMClassifier, AutoELMRegressor
    from elmwood._models.elm.estimators import ELMClassifier, ELMRegressor
    from elmwood._models.elm.hidden_layer import HiddenLayer
    from elmwood._models.elm.merge import merge
    from elmwood._models.embedding.semi_supervised import SemiSupervisedELMClassifier
    from elmwood._models.embedding.spectral_regression import SpectralRegression
    from elmwood._models.embedding.unsupervised import UnsupervisedELM
    from elmwood._models.kernel.estimators import KernelELMClassifier, KernelELMRegressor
    from elmwood._models.markov.estimators import MarkovELMClassifier, MarkovELMRegressor
    from elmwood._models.markov.sampler import MarkovSampler
    from elmwood._models.table.encoder import TableEncoder
    from elmwood._models.variants.growing import GrowingELMClassifier, GrowingELMRegressor
    from elmwood._models.variants.pruned import PrunedELMClassifier, PrunedELMRegressor
    from elmwood._models.variants.ranker import ELMRanker
    from elmwood._models.variants.robust import RobustELMRegressor
    from elmwood._models.variants.sparse import SparseELMClassifier

__version__ = "0.1.0"

__all__ = [
    "AutoELMClassifier",
    "AutoELMRegressor",
    "ELMClassifier",
    "ELMRanker",
    "ELMRegressor",
    "GrowingELMClassifier",
    "GrowingELMRegressor",
    "HiddenLayer",
    "KernelELMClassifier",
    "KernelELMRegressor",
    "MarkovELMClassifier",
    "MarkovELMRegressor",
    "MarkovSampler",
    "PrunedELMClassifier",
    "PrunedELMRegressor",
    "RobustELMRegressor",
    "SemiSupervisedELMClassifier",
    "SparseELMClassifier",
    "SpectralRegression",
    "TableEncoder",
    "UnsupervisedELM",
    "datasets",
    "load",
    "merge",
    "plot",
    "save",
    "spectral",
    "theory",
    "to_onnx",
]

_HOMES = {
    "_models.elm.merge": ("merge",),
    "_io.onnx.model": ("to_onnx",),
    "_models.variants.ranker": ("ELMRanker",),
    "_models.variants.sparse": ("SparseELMClassifier",),
    "_models.variants.robust": ("RobustELMRegressor",),
    "_models.variants.growing": ("GrowingELMClassifier", "GrowingELMRegressor"),
    "_models.variants.pruned": ("PrunedELMClassifier", "PrunedELMRegressor"),
    "_models.auto.estimators": ("AutoELMClassifier", "AutoELMRegressor"),
    "_io.model_files.files": ("load", "save"),
    "_models.table.encoder": ("TableEncoder",),
    "_models.embedding.semi_supervised": ("SemiSupervisedELMClassifier",),
    "_models.embedding.unsupervised": ("UnsupervisedELM",),
    "_models.embedding.spectral_regression": ("SpectralRegression",),
    "_models.markov.estimators": ("MarkovELMClassifier", "MarkovELMRegressor"),
    "_models.markov.sampler": ("MarkovSampler",),
    "_models.elm.estimators": ("ELMClassifier", "ELMRegressor"),
    "_models.elm.hidden_layer": ("HiddenLayer",),
    "_models.kernel.estimators": ("KernelELMClassifier", "KernelELMRegressor"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"elmwood.{home}"), name)
            return globals()[name]
    if name in __all__:
        return import_module(f"elmwood.{name}")
    raise AttributeError(f"module 'elmwood' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
