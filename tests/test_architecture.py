"""Imports point one way, and the command starts light."""

import ast
import subprocess
import sys
from pathlib import Path

import elmwood

# A package may import only from earlier lines, and from itself.
LAYERS = [
    {"common"},
    {"linalg", "tables", "datasets", "theory"},
    {"features"},
    {"backends"},
    {"engine"},
    {"sampling", "spectral", "experts", "variants", "streaming"},
    {"estimators"},
    {"storage", "plot", "reproduction"},
    {"workflow"},
    {"cli"},
    {"__init__", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("elmwood."):
            yield node.module.split(".")[1]


def test_imports_point_down():
    root = Path(elmwood.__file__).parent
    upward = [
        f"{path.relative_to(root)} imports {other}"
        for path in root.rglob("*.py")
        for own in [Path(path.relative_to(root).parts[0]).stem]
        for other in imported_packages(path)
        if other != own and HEIGHT[other] >= HEIGHT[own]
    ]
    assert upward == []


def test_the_command_starts_without_the_numerical_libraries():
    code = "import sys, elmwood.cli; print({'numpy', 'sklearn', 'polars'} & set(sys.modules))"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "set()"
