"""The kernels reuse their scratch memory. Kept apart from the tests run under sanitizers."""

import platform
import subprocess
import sys

import pytest

from elmwood._native import PANELS

# A process of its own, since the gaps that other tests leave in the heap would hide any growth.
CALLS = """
import resource, sys
from pathlib import Path

import numpy as np

from elmwood._core.backends.native import native_backend
from elmwood._core.features.layer import Layer
from elmwood._core.features.scaler import Scaler
from elmwood._native import kernels

native = native_backend(sys.argv[1])
layer = Layer(Scaler(np.zeros(5), np.ones(5)), np.ones((1000, 7)), ("tanh",), (1000,))
packed, X, ones = native.packed(layer), np.ones((512, 5)), np.ones((512, 1), "f4")
n_panels, scale = packed.n_lanes // native.panel + 1, packed.spread(np.ones(1000))
tiles = np.zeros((n_panels * (n_panels + 1) // 2, native.panel, native.panel), np.int64)
kept = []
for _ in range(60):
    kernels.add_gram(native.name, packed.arrays, X, scale, scale, ones, np.ones(512, "f4"), tiles)
    kept += [np.empty(size) for size in range(40)]  # these take the scraps around a freed block
    print(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize())
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is glibc's heap that can grow")
@pytest.mark.parametrize("name", list(PANELS)[:1])
def test_the_heap_does_not_grow_with_each_call_of_a_kernel(name):
    resident = subprocess.check_output([sys.executable, "-c", CALLS, name], text=True).split()
    assert int(resident[-1]) - int(resident[4]) < 10e6  # each call needs 1 MB
