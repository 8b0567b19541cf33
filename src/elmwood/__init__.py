"""Extreme learning machines: a random hidden layer and one ridge solve.

The names in ``__all__`` are the public interface. They load when first used, so that the command
line starts without importing scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elmwood import datasets, plot, spectral, theory
    from elmwood.estimators.auto import AutoELMClassifier, AutoELMRegressor
    from elmwood.estimators.elm import ELMClassifier, ELMRegressor
    from elmwood.estimators.growing import GrowingELMClassifier, GrowingELMRegressor
    from elmwood.estimators.hidden_layer import HiddenLayer
    from elmwood.estimators.kernel_elm import KernelELMClassifier, KernelELMRegressor
    from elmwood.estimators.markov_elm import MarkovELMClassifier, MarkovELMRegressor
    from elmwood.estimators.markov_sampler import MarkovSampler
    from elmwood.estimators.merging import merge
    from elmwood.estimators.pruned import PrunedELMClassifier, PrunedELMRegressor
    from elmwood.estimators.ranker import ELMRanker
    from elmwood.estimators.robust import RobustELMRegressor
    from elmwood.estimators.semi_supervised import SemiSupervisedELMClassifier
    from elmwood.estimators.sparse import SparseELMClassifier
    from elmwood.estimators.spectral_regression import SpectralRegression
    from elmwood.estimators.table_encoder import TableEncoder
    from elmwood.estimators.unsupervised import UnsupervisedELM
    from elmwood.storage.export.model import to_onnx
    from elmwood.storage.model_files import load, save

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
    "estimators.merging": ("merge",),
    "storage.export.model": ("to_onnx",),
    "estimators.ranker": ("ELMRanker",),
    "estimators.sparse": ("SparseELMClassifier",),
    "estimators.robust": ("RobustELMRegressor",),
    "estimators.growing": ("GrowingELMClassifier", "GrowingELMRegressor"),
    "estimators.pruned": ("PrunedELMClassifier", "PrunedELMRegressor"),
    "estimators.auto": ("AutoELMClassifier", "AutoELMRegressor"),
    "storage.model_files": ("load", "save"),
    "estimators.table_encoder": ("TableEncoder",),
    "estimators.semi_supervised": ("SemiSupervisedELMClassifier",),
    "estimators.unsupervised": ("UnsupervisedELM",),
    "estimators.spectral_regression": ("SpectralRegression",),
    "estimators.markov_elm": ("MarkovELMClassifier", "MarkovELMRegressor"),
    "estimators.markov_sampler": ("MarkovSampler",),
    "estimators.elm": ("ELMClassifier", "ELMRegressor"),
    "estimators.hidden_layer": ("HiddenLayer",),
    "estimators.kernel_elm": ("KernelELMClassifier", "KernelELMRegressor"),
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
