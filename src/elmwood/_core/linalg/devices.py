"""The seam between NumPy and PyTorch: where an array lives, and how values get there and back.

The two libraries spell the operations that blocks need alike, so each algorithm is written once,
with `library_of` in place of `np`. PyTorch is imported only when a device is named.
"""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from elmwood._utils.types import Array, Matrix

# A NumPy array, or a PyTorch tensor on any device.
Block = Any


@dataclass(frozen=True)
class Device:
    """A PyTorch device by its name or, with none, NumPy on the host."""

    name: str | None = None
    has_float64: bool = True

    def taking(self, precision: str) -> "Device":
        """Return this device, or the host if it cannot compute in that type, as Apple's cannot."""
        return self if self.has_float64 or precision == "float32" else HOST

    def empty(self, shape: int | tuple[int, ...], precision: str) -> Block:
        """Return a new array here."""
        if self.name is None:
            return np.empty(shape, precision)
        torch = import_module("torch")
        return torch.empty(shape, dtype=getattr(torch, precision), device=self.name)

    def put(self, values: Block) -> Block:
        """Return the values here. They may share memory with the original."""
        if self.name is None:
            return to_host(values)
        if on_host(values):  # PyTorch takes neither read-only arrays nor negative strides
            values = import_module("torch").from_numpy(np.require(values, requirements=["C", "W"]))
        return values.to(self.name)


HOST = Device()


def on_host(block: Block) -> bool:
    """Tell whether a block is NumPy's."""
    return isinstance(block, np.ndarray)


def library_of(block: Block) -> Any:
    """Return the module whose functions work on a block."""
    return np if isinstance(block, np.ndarray) else import_module("torch")


def clip_block(block: Block, low: float, high: float) -> Block:
    """Clip a block in place, and return it."""
    return block.clip(low, high, out=block) if on_host(block) else block.clip_(low, high)


def precision_of(block: Block) -> str:
    """Return "float32" or "float64"."""
    return "float32" if block.itemsize == 4 else "float64"


def beside(block: Block, values: Matrix) -> Block:
    """Return values from the host in a form that can be written into, or combined with, a block."""
    if on_host(block):
        return values
    return Device(str(block.device)).put(np.asarray(values, precision_of(block)))


def to_host(block: Block) -> Array:
    """Return a block as a NumPy array."""
    return block if isinstance(block, np.ndarray) else block.cpu().numpy()


def open_device(device: Any) -> Device:
    """Read the `device` parameter, and make sure that it works on this machine."""
    if device is None:
        return HOST
    found = _probe(str(device))
    if isinstance(found, Device):
        return found
    raise found[0](found[1])


@cache
def _probe(name: str) -> Device | tuple[type[Exception], str]:
    try:
        torch = import_module("torch")
    except ImportError:
        return ImportError, f"device={name!r} needs PyTorch. Install it with: pip install torch"
    try:
        torch.ones(1, device=name).cpu()
    except Exception as error:  # each backend has its own way of being absent
        return ValueError, (
            f"device={name!r} cannot be used ({str(error).splitlines()[0]}). "
            f"The devices here are {_device_names(torch)}; device=None uses NumPy."
        )
    try:
        torch.ones(1, dtype=torch.float64, device=name)
    except (TypeError, RuntimeError):
        return Device(name, has_float64=False)
    return Device(name)


def _device_names(torch: Any) -> list[str]:
    if not torch.accelerator.is_available():
        return ["cpu"]
    kind = torch.accelerator.current_accelerator().type
    return ["cpu", *(f"{kind}:{k}" for k in range(torch.accelerator.device_count()))]
