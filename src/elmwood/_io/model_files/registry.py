"""The classes that a model file may hold, each under a tag that never changes.

When a class moves or is renamed, change its address here and keep its tag. A file names only tags,
so it cannot make the loader import anything else.
"""

from pkgutil import resolve_name

# Rebuilt from their parameters and attributes.
ESTIMATORS = {
    "AutoELMClassifier": "elmwood._models.auto.estimators:AutoELMClassifier",
    "AutoELMRegressor": "elmwood._models.auto.estimators:AutoELMRegressor",
    "ELMClassifier": "elmwood._models.elm.estimators:ELMClassifier",
    "ELMRanker": "elmwood._models.variants.ranker:ELMRanker",
    "ELMRegressor": "elmwood._models.elm.estimators:ELMRegressor",
    "FrozenEstimator": "sklearn.frozen:FrozenEstimator",
    "GrowingELMClassifier": "elmwood._models.variants.growing:GrowingELMClassifier",
    "GrowingELMRegressor": "elmwood._models.variants.growing:GrowingELMRegressor",
    "HiddenLayer": "elmwood._models.elm.hidden_layer:HiddenLayer",
    "KernelELMClassifier": "elmwood._models.kernel.estimators:KernelELMClassifier",
    "KernelELMRegressor": "elmwood._models.kernel.estimators:KernelELMRegressor",
    "MarkovELMClassifier": "elmwood._models.markov.estimators:MarkovELMClassifier",
    "MarkovELMRegressor": "elmwood._models.markov.estimators:MarkovELMRegressor",
    "MarkovSampler": "elmwood._models.markov.sampler:MarkovSampler",
    "Pipeline": "sklearn.pipeline:Pipeline",
    "PrunedELMClassifier": "elmwood._models.variants.pruned:PrunedELMClassifier",
    "PrunedELMRegressor": "elmwood._models.variants.pruned:PrunedELMRegressor",
    "RobustELMRegressor": "elmwood._models.variants.robust:RobustELMRegressor",
    "SemiSupervisedELMClassifier": "elmwood:SemiSupervisedELMClassifier",
    "SparseELMClassifier": "elmwood._models.variants.sparse:SparseELMClassifier",
    "SpectralRegression": "elmwood._models.embedding.spectral_regression:SpectralRegression",
    "TableEncoder": "elmwood._models.table.encoder:TableEncoder",
    "UnsupervisedELM": "elmwood._models.embedding.unsupervised:UnsupervisedELM",
}

# Dataclasses, rebuilt from their fields.
PARTS = {
    "batch": "elmwood._models.elm.batch:Batch",
    "boolean_column": "elmwood._tabular.encoders:BooleanColumn",
    "category_column": "elmwood._tabular.categories:CategoryColumn",
    "class_coding": "elmwood._core.coding:ClassCoding",
    "column_reading": "elmwood._tabular.schema:ColumnReading",
    "committee": "elmwood._models.auto.local_kernels:Committee",
    "date_column": "elmwood._tabular.encoders:DateColumn",
    "dropped_column": "elmwood._tabular.encoders:DroppedColumn",
    "encoding": "elmwood._tabular.encoding:Encoding",
    "expert": "elmwood._models.auto.local_kernels:Expert",
    "fit": "elmwood._core.problem:Fit",
    "kernel": "elmwood._core.features.kernels:Kernel",
    "kernel_map": "elmwood._core.features.kernels:KernelMap",
    "kernel_setting": "elmwood._models.auto.local_problem:Setting",
    "layer": "elmwood._core.features.layer:Layer",
    "layer_recipe": "elmwood._core.features.neurons:LayerRecipe",
    "linear_map": "elmwood._core.features.maps:LinearMap",
    "model": "elmwood._core.problem:Model",
    "moments": "elmwood._core.linalg.moments:Moments",
    "number_column": "elmwood._tabular.encoders:NumberColumn",
    "opening": "elmwood._models.elm.warm_up:Opening",
    "partition": "elmwood._models.auto.cells:Partition",
    "penalty_path": "elmwood._core.linalg.penalty:PenaltyPath",
    "precomputed_map": "elmwood._core.features.kernels:PrecomputedMap",
    "readout": "elmwood._core.linalg.ridge:Readout",
    "recall": "elmwood._models.auto.lookup:Recall",
    "scaler": "elmwood._core.features.scaler:Scaler",
    "step_map": "elmwood._models.auto.steps:StepMap",
    "stream": "elmwood._models.elm.stream:Stream",
    "stream_settings": "elmwood._models.elm.batch:Settings",
    "sums": "elmwood._models.elm.statistics:Sums",
    "table_model": "elmwood._models.table.model:TableModel",
    "table_reading": "elmwood._tabular.schema:TableReading",
    "target": "elmwood._models.table.model:Target",
    "text_column": "elmwood._tabular.text:TextColumn",
    "view": "elmwood._models.auto.transforms:View",
    "voice": "elmwood._models.auto.local_kernels:Voice",
}

# What a file may hold as a whole.
MODELS = (*ESTIMATORS, "table_model")

_ADDRESSES = ESTIMATORS | PARTS


def class_of(tag: str) -> type:
    """Return the class of a tag, importing its module only now."""
    return resolve_name(_ADDRESSES[tag])


def tag_of(kind: type) -> str | None:
    """Return the tag of exactly this class, if it has one. A subclass may behave otherwise."""
    namesakes = (
        tag for tag, address in _ADDRESSES.items() if address.endswith(f":{kind.__name__}")
    )
    return next((tag for tag in namesakes if class_of(tag) is kind), None)
