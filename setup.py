"""Builds the compiled kernels. Everything else is in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup

FOLDER = Path("src/elmwood/_native")

kernels = Extension(
    "elmwood._native._kernels",
    sources=sorted(path.as_posix() for path in FOLDER.glob("*.c")),
    depends=sorted(path.as_posix() for path in FOLDER.glob("*.h")),
    extra_compile_args=["-O3", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden"],
    py_limited_api=True,  # one build serves Python 3.11 and every later one
    optional=True,  # without a compiler, the NumPy backend serves
)

setup(ext_modules=[kernels], options={"bdist_wheel": {"py_limited_api": "cp311"}})
