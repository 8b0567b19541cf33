"""Imports point one way, and no registry lacks a kind of function."""

import ast
import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest

import elmwood
from elmwood._core.functions.function import Function
from elmwood._io.model_files import estimators
from elmwood._io.model_files.fields import Field, Record
from elmwood._io.onnx.functions import GRAPHS
from elmwood._models.forecast.forecaster import Forecaster

# A part may import only from earlier lines, and from itself.
LAYERS = [
    {"_native", "_utils"},
    {"_core.linalg", "_report.wording", "datasets"},
    {"_core.features"},
    {"_core.backends"},
    {"_core.functions", "_core.validation"},
    {"_core.glm", "_core.ridge"},
    {"_core.calibration"},
    {"_core.estimator"},
    {"_core"},
    {"_tabular"},
    {"_models.kernel", "_models.table"},
    {"_models.online"},
    {"_models.elm"},
    {"_models.additive"},
    {
        "_models.auto",
        "_models.embedding",
        "_models.explanation",
        "_models.forecast",
        "_models.markov",
        "_models.novelty",
        "_models.variants",
    },
    {"_io", "plot", "spectral", "theory"},
    {"_report"},
    {"_workflow"},
    {"cli"},
    {"__init__", "__main__", "_models"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
ROOT = Path(elmwood.__file__).parent


def part_of(names):
    return ".".join(names[:2]) if ".".join(names[:2]) in HEIGHT else names[0]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("elmwood."):
            yield from (part_of([*node.module.split(".")[1:], each.name]) for each in node.names)


def test_imports_point_down():
    upward = [
        f"{path.relative_to(ROOT)} imports {other}"
        for path in ROOT.rglob("*.py")
        for own in [part_of(path.relative_to(ROOT).with_suffix("").parts)]
        for other in imported_parts(path)
        if other != own and HEIGHT[other] >= HEIGHT[own]
    ]
    assert upward == []


def test_only_the_public_modules_look_public():
    plain = {path.stem for path in ROOT.glob("[!_]*") if path.suffix != ".typed"}
    assert plain == {"cli", "datasets", "plot", "spectral", "theory"}


def kinds_of_function():
    for module in pkgutil.walk_packages(elmwood.__path__, "elmwood."):
        if module.name.startswith("elmwood._models"):
            importlib.import_module(module.name)
    kinds = Function.__subclasses__()
    for each in kinds:
        kinds += each.__subclasses__()
    return kinds


def recorded_in(field):
    """Yield the address of every class that a field of a model file may hold."""
    if isinstance(field, Record):
        yield getattr(field, "address", None)
    for value in vars(field).values():
        for each in value.values() if isinstance(value, dict) else [value]:
            if isinstance(each, Field):
                yield from recorded_in(each)


@pytest.mark.parametrize("kind", kinds_of_function(), ids=lambda kind: kind.__name__)
def test_every_kind_of_function_can_be_saved_exported_and_asked_for_its_rows(kind):
    assert not inspect.isabstract(kind), kind.__abstractmethods__
    address = f"{kind.__module__.removeprefix('elmwood.')}:{kind.__name__}"
    assert address in set(recorded_in(estimators._PREDICTOR))
    assert kind in GRAPHS or kind is Forecaster


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.glob("_*/**/*.py"))
    names = [n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef)]
    assert sorted({name for name in names if names.count(name) > 1 and name[0] != "_"}) == []
