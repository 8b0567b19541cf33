"""Imports point one way, and the command starts light."""

import ast
import subprocess
import sys
from pathlib import Path

import elmwood

# A part may import only from earlier lines, and from itself.
LAYERS = [
    {"_native", "_utils"},
    {"_core.linalg", "datasets"},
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
        "_models.variants",
    },
    {"_io", "plot", "spectral", "theory"},
    {"cli.steps"},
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


def test_the_command_starts_without_the_numerical_libraries():
    code = "import sys, elmwood.cli; print({'numpy', 'sklearn', 'polars'} & set(sys.modules))"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "set()"
