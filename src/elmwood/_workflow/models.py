"""The models that the command offers, and the estimators that its flags stand for."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import elmwood
from elmwood._core.validation.held_out import HeldOut
from elmwood._core.validation.splits import Split
from elmwood._io.disclosure import rows_held, sums_few_rows
from elmwood._io.onnx.plan import why_not_exportable
from elmwood._models.table.raw_columns import encoded_for
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.labels import position_of, spellings_of
from elmwood._utils.outliers import GrossCellWarning, GrossTargetWarning
from elmwood._utils.rows import naming_lines
from elmwood._utils.types import Array
from elmwood._workflow.rows import Examples

_LAYER = ("neurons", "activation", "alpha")
_KERNEL = ("kernel", "gamma", "alpha")
_AMOUNTS = ("loss", "power", "exposure", "keep_outliers")
_CHAIN = ("samples", "balance", "keep_shares")

# Each model's classifier, its regressor, and the options that it takes.
MODELS: dict[str, tuple[str | None, str | None, tuple[str, ...]]] = {
    "auto": ("AutoELMClassifier", "AutoELMRegressor", ("effort", *_AMOUNTS)),
    "additive": ("AdditiveELMClassifier", "AdditiveELMRegressor", ("interactions", *_AMOUNTS)),
    "elm": ("ELMClassifier", "ELMRegressor", (*_LAYER, "forgetting")),
    "one-class": (None, "OneClassELM", ("neurons", "contamination")),
    "kernel": ("KernelELMClassifier", "KernelELMRegressor", _KERNEL),
    "markov": ("MarkovELMClassifier", "MarkovELMRegressor", (*_LAYER, *_CHAIN)),
    "semi": ("SemiSupervisedELMClassifier", None, ("neurons", "alpha", "neighbors")),
    "pruned": ("PrunedELMClassifier", "PrunedELMRegressor", (*_LAYER, "max_neurons")),
    "growing": ("GrowingELMClassifier", "GrowingELMRegressor", (*_LAYER[1:], "max_neurons")),
    "robust": (None, "RobustELMRegressor", (*_LAYER, "max_iter")),
    "sparse": ("SparseELMClassifier", None, (*_KERNEL, "max_iter")),
}

_COUNTS = ("neurons", "samples", "neighbors", "components", "interactions")


def as_parameters(options: Mapping[str, Any]) -> dict[str, Any]:
    """Name the command's options as the estimators do."""
    named = {f"n_{name}" if name in _COUNTS else name: value for name, value in options.items()}
    if named.pop("keep_shares", False):
        named["balance"] = "proportional"
    return named


def check_shares(options: Mapping[str, Any], has_classes: bool = True) -> None:
    """Refuse --keep-shares where it cannot be obeyed."""
    if options.get("keep_shares") and options.get("balance"):
        raise ValueError(
            "--balance makes the classes equally common, and --keep-shares keeps their shares. "
            "Give only one."
        )
    if options.get("keep_shares") and not has_classes:
        raise ValueError("--keep-shares needs classes. Leave it out, or use --task classification.")


@dataclass(frozen=True)
class ModelChoice:
    """A model by name, with the options that the user gave."""

    name: str = "auto"
    options: Mapping[str, Any] = field(default_factory=dict)
    class_weight: str | Mapping[str, float] | None = None
    seed: int = 0
    jobs: int | None = None
    verbose: bool = False
    store_rows: bool = False
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.scheduler is not None and not self.reads_details:
            raise ValueError("--scheduler is for --model auto and additive. Leave it out.")
        for option in self.options.keys() - set(MODELS[self.name][2]):
            takers = ", ".join(name for name, model in MODELS.items() if option in model[2])
            raise ValueError(
                f"--{option.replace('_', '-')} is not an option of --model {self.name}. "
                f"Leave it out, or choose --model {takers}."
            )
        check_shares(self.options)
        if "power" in self.options and self.options.get("loss") != "tweedie":
            raise ValueError("--power is for --loss tweedie. Give both, or neither.")

    @property
    def flag_for_amounts(self) -> str | None:
        """The first flag that was given and that only a regression takes."""
        return next((f"--{n.replace('_', '-')}" for n in _AMOUNTS if n in self.options), None)

    @property
    def forgets(self) -> bool:
        """Whether earlier rows count for less."""
        return self.options.get("forgetting", 1) != 1

    @property
    def tests_itself(self) -> bool:
        """Whether it predicts each row before it learns it."""
        return self.options.get("forgetting") == "auto"

    @property
    def reads_details(self) -> bool:
        """Whether the model takes categories' numbers and dates' parts, and weighs its columns."""
        return self.name in ("auto", "additive")

    @property
    def takes_cv(self) -> bool:
        """Whether the model can hold rows out as it is told, and tune itself on them."""
        return self.name in ("auto", "additive", "elm") and not self.forgets

    @property
    def scores_its_folds(self) -> bool:
        """Whether the rows that it holds out are a fair test.

        A plain ELM's are not: its layer is scaled to them, so it never has to extrapolate.
        """
        return self.name in ("auto", "additive")

    @property
    def implied_task(self) -> str | None:
        """The task, if the model allows only one."""
        classifier, regressor, _ = MODELS[self.name]
        if not classifier:
            return "regression"
        return None if regressor else "classification"

    def build(self, labels: Array | None, class_rows: Mapping[str, int] | None) -> Any:
        """Return the estimator: a classifier of `labels`, or a regressor if there are none."""
        check_shares(self.options, labels is not None)
        options = as_parameters(self.options)
        if self.class_weight:
            if labels is None or class_rows is None:
                raise ValueError(
                    "--class-weight needs classes. Use --task classification, or --weight."
                )
            options["class_weight"] = self._class_weights(labels, class_rows)
        if self.name == "semi":
            options["unlabeled"] = None
        if self.name == "markov":
            chain = {k: options.pop(k) for k in ("n_samples", "balance") if k in options}
            options = chain | {"estimator": self._estimator("elm", labels, options)}
        return self._estimator(self.name, labels, options)

    def _estimator(self, model: str, labels: Array | None, options: dict[str, Any]) -> Any:
        kind = getattr(elmwood, str(MODELS[model][labels is None]))
        shared = {"random_state": self.seed, "n_jobs": self.jobs, "verbose": self.verbose}
        shared["store_rows"] = self.store_rows
        taken = kind().get_params()
        return kind(**options, **{name: shared[name] for name in shared if name in taken})

    def _class_weights(self, labels: Array, class_rows: Mapping[str, int]) -> dict[Any, float]:
        """Spell the weights out, so that they stay the same for every later batch of rows."""
        names = spellings_of(labels)
        if not isinstance(self.class_weight, Mapping):
            share = sum(class_rows.values()) / len(names)
            return {k: share / class_rows[n] for k, n in zip(labels.tolist(), names, strict=True)}
        weights = dict.fromkeys(labels.tolist(), 1.0)
        for name, weight in self.class_weight.items():
            weights[labels[position_of(name, names, "--class-weight")].item()] = weight
        return weights


def targets_of(examples: Examples, labels: Array | None) -> Array | None:
    """Return any targets as an estimator takes them, with None where a row has no class."""
    if labels is None:
        return examples.y if examples.labelled.any() else None
    y = labels[examples.y]
    if not examples.labelled.all():
        y = y.astype(object)
        y[~examples.labelled] = None
    return y


@contextmanager
def naming_cells(examples: Examples, encoding: Encoding | None) -> Iterator[None]:
    """Have a warning about a target or an input give its place in the file, not in the arrays."""
    show = warnings.showwarning

    def reworded(message: Warning | str, *where: Any) -> None:
        if isinstance(message, GrossTargetWarning):
            value, row, _ = message.args
            message = GrossTargetWarning(value, examples.lines[row], "line {:,}")
        elif isinstance(message, GrossCellWarning) and encoding:
            value, row, feature = message.args
            name, line = encoding.feature_names[feature], examples.lines[row]
            message = message.worded(f"Column {name!r} holds {value:.6g} in line {line:,}")
        show(message, *where)

    with warnings.catch_warnings(), naming_lines(examples.lines):
        warnings.showwarning = reworded  # type: ignore[assignment]
        yield


def train(estimator: Any, examples: Examples, labels: Array | None, encoding: Encoding) -> None:
    """Fit the estimator to examples, which are features of that encoding."""
    extra = {} if examples.weights is None else {"sample_weight": examples.weights}
    with naming_cells(examples, encoding), encoded_for(estimator, examples.X, encoding) as X:
        estimator.fit(X, targets_of(examples, labels), **extra)


def train_by_folds(
    estimator: Any,
    examples: Examples,
    labels: Array | None,
    encoding: Encoding,
    splits: list[Split] | None,
    groups: Array | None,
) -> HeldOut:
    """Do as `train` with these splits or groups, and return the outputs that it held out."""
    estimator.set_params(cv=splits)
    with naming_cells(examples, encoding), encoded_for(estimator, examples.X, encoding) as X:
        held_out = estimator._fit(X, targets_of(examples, labels), examples.weights, groups)
    estimator.set_params(cv=None)  # they would mean nothing for another table
    return held_out


def add_rows(estimator: Any, examples: Examples, labels: Array | None) -> None:
    """Have an ELM learn these examples too."""
    extra = {"sample_weight": examples.weights} | ({} if labels is None else {"classes": labels})
    with naming_cells(examples, None):
        estimator.partial_fit(examples.X, targets_of(examples, labels), **extra)


def silenced(estimator: Any, jobs: int | None = None) -> Any:
    """Return the estimator without its progress bars, and on so many threads."""
    defaults = {"verbose": False, "n_jobs": jobs}
    names = [name for name in estimator.get_params() if name.rpartition("__")[2] in defaults]
    return estimator.set_params(**{name: defaults[name.rpartition("__")[2]] for name in names})


def settings_of(estimator: Any) -> dict[str, Any]:
    """Return the sizes and penalties that a fitted estimator settled on."""
    inner = getattr(estimator, "estimator_", estimator)
    found = {
        "neurons": getattr(getattr(inner, "hidden_layer_", None), "n_neurons_", None),
        "alpha": getattr(inner, "alpha_", None),
        "forgetting": inner.forgetting if getattr(inner, "forgetting", 1) != 1 else None,
        "gamma": getattr(inner, "gamma_", None),
        "samples": len(getattr(estimator, "sample_indices_", ())) or None,
        "support_rows": len(getattr(inner, "support_", ())) or None,
        "components": getattr(inner, "n_components_", None),
    }
    return {name: np.asarray(v).item() for name, v in found.items() if np.isscalar(v)}


def can_update(estimator: Any) -> bool:
    """Tell whether more rows can be added to a fitted estimator."""
    return getattr(estimator, "_accumulator", None) is not None


def abilities(model: Any, as_read: bool = False) -> dict[str, Any]:
    """Tell what else can be done with a model."""
    obstacle = why_not_exportable(model)
    return {
        "exportable": not obstacle,
        "export_obstacle": obstacle,
        "updatable": bool(getattr(model, "report", None)) and can_update(model.model),
        "training_rows_held": rows_held(model, as_read=as_read),
        "sums_few_rows": sums_few_rows(model),
    }
