"""The classes that a model file may hold, each under a tag that never changes.

When a class moves or is renamed, change its address here and keep its tag. A file names only tags,
so it cannot make the loader import anything else.
"""

from pkgutil import resolve_name

# Rebuilt from their parameters and attributes.
ESTIMATORS = {
    "AutoELMClassifier": "elmwood.estimators.auto:AutoELMClassifier",
    "AutoELMRegressor": "elmwood.estimators.auto:AutoELMRegressor",
    "ELMClassifier": "elmwood.estimators.elm:ELMClassifier",
    "ELMRanker": "elmwood.estimators.ranker:ELMRanker",
    "ELMRegressor": "elmwood.estimators.elm:ELMRegressor",
    "FrozenEstimator": "sklearn.frozen:FrozenEstimator",
    "GrowingELMClassifier": "elmwood.estimators.growing:GrowingELMClassifier",
    "GrowingELMRegressor": "elmwood.estimators.growing:GrowingELMRegressor",
    "HiddenLayer": "elmwood.estimators.hidden_layer:HiddenLayer",
    "KernelELMClassifier": "elmwood.estimators.kernel_elm:KernelELMClassifier",
    "KernelELMRegressor": "elmwood.estimators.kernel_elm:KernelELMRegressor",
    "MarkovELMClassifier": "elmwood.estimators.markov_elm:MarkovELMClassifier",
    "MarkovELMRegressor": "elmwood.estimators.markov_elm:MarkovELMRegressor",
    "MarkovSampler": "elmwood.estimators.markov_sampler:MarkovSampler",
    "Pipeline": "sklearn.pipeline:Pipeline",
    "PrunedELMClassifier": "elmwood.estimators.pruned:PrunedELMClassifier",
    "PrunedELMRegressor": "elmwood.estimators.pruned:PrunedELMRegressor",
    "RobustELMRegressor": "elmwood.estimators.robust:RobustELMRegressor",
    "SemiSupervisedELMClassifier": "elmwood.estimators.semi_supervised:SemiSupervisedELMClassifier",
    "SparseELMClassifier": "elmwood.estimators.sparse:SparseELMClassifier",
    "SpectralRegression": "elmwood.estimators.spectral_regression:SpectralRegression",
    "TableEncoder": "elmwood.estimators.table_encoder:TableEncoder",
    "UnsupervisedELM": "elmwood.estimators.unsupervised:UnsupervisedELM",
}

# Dataclasses, rebuilt from their fields.
PARTS = {
    "batch": "elmwood.streaming.batch:Batch",
    "boolean_column": "elmwood.tables.columns:BooleanColumn",
    "category_column": "elmwood.tables.categories:CategoryColumn",
    "class_coding": "elmwood.engine.coding:ClassCoding",
    "column_reading": "elmwood.tables.readings:ColumnReading",
    "committee": "elmwood.experts.committee:Committee",
    "date_column": "elmwood.tables.columns:DateColumn",
    "dropped_column": "elmwood.tables.columns:DroppedColumn",
    "encoding": "elmwood.tables.encoding:Encoding",
    "expert": "elmwood.experts.committee:Expert",
    "fit": "elmwood.engine.model:Fit",
    "kernel": "elmwood.features.kernels:Kernel",
    "kernel_map": "elmwood.features.kernels:KernelMap",
    "kernel_setting": "elmwood.experts.patch:Setting",
    "layer": "elmwood.features.layer:Layer",
    "layer_recipe": "elmwood.features.neurons:LayerRecipe",
    "linear_map": "elmwood.features.maps:LinearMap",
    "model": "elmwood.engine.model:Model",
    "moments": "elmwood.linalg.moments:Moments",
    "number_column": "elmwood.tables.columns:NumberColumn",
    "opening": "elmwood.streaming.opening:Opening",
    "partition": "elmwood.experts.cells:Partition",
    "penalty_path": "elmwood.linalg.penalty:PenaltyPath",
    "precomputed_map": "elmwood.features.kernels:PrecomputedMap",
    "readout": "elmwood.linalg.ridge:Readout",
    "recall": "elmwood.experts.recall:Recall",
    "scaler": "elmwood.features.scaler:Scaler",
    "step_map": "elmwood.experts.steps:StepMap",
    "stream": "elmwood.streaming.stream:Stream",
    "stream_settings": "elmwood.streaming.batch:Settings",
    "sums": "elmwood.streaming.sums:Sums",
    "table_model": "elmwood.estimators.table_model:TableModel",
    "table_reading": "elmwood.tables.readings:TableReading",
    "target": "elmwood.estimators.table_model:Target",
    "text_column": "elmwood.tables.prose:TextColumn",
    "view": "elmwood.experts.views:View",
    "voice": "elmwood.experts.committee:Voice",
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
