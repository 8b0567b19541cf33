"""Builds the compiled kernels. Everything else is in pyproject.toml."""

import sysconfig
from pathlib import Path

from setuptools import Extension, setup

FOLDER = Path("src/elmwood/_native")
# One build serves Python 3.11 and every later one, but a free-threaded one has no such stable ABI.
IS_STABLE = not sysconfig.get_config_var("Py_GIL_DISABLED")

kernels = Extension(
    "elmwood._native._kernels",
    sources=sorted(path.as_posix() for path in FOLDER.glob("*.c")),
    depends=sorted(path.as_posix() for path in FOLDER.glob("*.h")),
    extra_compile_args=["-O3", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden"],
    py_limited_api=IS_STABLE,
    optional=True,  # without a compiler, the NumPy backend serves
)

setup(ext_modules=[kernels], options={"bdist_wheel": {"py_limited_api": IS_STABLE and "cp311"}})
