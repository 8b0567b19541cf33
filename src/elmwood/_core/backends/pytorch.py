"""The backend for a PyTorch device. This module is imported only when one is named."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from elmwood._core.backends.backend import Backend, GramJob, GramSum
from elmwood._core.features.distances import lift_rows
from elmwood._core.features.kernels import DISTANCE_KERNELS, KernelMap
from elmwood._core.features.layer import Layer
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.ridge import Readout
from elmwood._utils.matrices import append_columns
from elmwood._utils.types import Array, Matrix

_ACTIVATIONS: dict[Any, Callable[[Tensor], Tensor]] = {
    "sigmoid": Tensor.sigmoid_,
    "tanh": Tensor.tanh_,
    "relu": Tensor.relu_,
    "square": Tensor.square_,
    "fourier": Tensor.cos_,
    "step": lambda block: block.gt_(0),
    "gaussian": lambda block: block.clip_(-80, 0).exp_(),
    "linear": lambda block: block,
    "multiquadric": lambda block: block.relu_().sqrt_(),
}

# A map or a readout never changes, so its weights stay on the device for as long as it lives.
_SENT: WeakKeyDictionary[FeatureMap | Readout, dict[tuple[torch.device, str], Tensor]] = (
    WeakKeyDictionary()
)


@dataclass(frozen=True)
class TorchBackend(Backend):
    """Rows are scaled on the host and sent over; their features stay on the device."""

    device: torch.device
    has_float64: bool  # Apple's devices have not, and leave such work to the host

    threaded = False
    block_values = 2**25  # a device pays for each call, not for its cache

    def features(self, features: FeatureMap, precision: str) -> Callable[[Matrix, Array], Array]:
        if not (dtype := self._type_for(precision)):
            return super().features(features, precision)
        compute = self.prepared(features, dtype)

        def fill(rows: Matrix, out: Array) -> Array:
            out[...] = _fetch(compute(rows))
            return out

        return fill

    def outputs(
        self, features: FeatureMap, readout: Readout, precision: str
    ) -> Callable[[Matrix], Array]:
        if not (dtype := self._type_for(precision)):
            return super().outputs(features, readout, precision)
        compute = self.prepared(features, dtype)
        weights = self._send_once(readout, readout.in_precision(precision)[0], dtype)
        return lambda rows: _fetch(_product(compute(rows), weights))

    def gram(self, features: FeatureMap, job: GramJob) -> GramSum:
        dtype = self._type_for(job.shift.dtype)
        return _TorchGramSum(features, job, self, dtype) if dtype else super().gram(features, job)

    def inner_products(self, rows: Array) -> Array:
        if not self.has_float64:
            return super().inner_products(rows)
        return _fetch((sent := self.send(rows)) @ sent.T)

    def cholesky(self, matrix: Array) -> Array | None:
        if not self.has_float64:
            return super().cholesky(matrix)
        self.require_memory(16 * matrix.size, f"Factoring a matrix of {len(matrix):,} rows")
        lower, failed = torch.linalg.cholesky_ex(self.send(matrix))
        return None if failed else np.asfortranarray(_fetch(lower), matrix.dtype)

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        if not self.has_float64:
            return super().eigh(matrix)
        self.require_memory(40 * matrix.size, f"Decomposing a matrix of {len(matrix):,} rows")
        values, vectors = torch.linalg.eigh(self.send(matrix))
        return _fetch(values), _fetch(vectors)

    def send(self, values: Array, dtype: str = "float64") -> Tensor:
        """Return values on the device. PyTorch takes no read-only array."""
        return torch.from_numpy(np.require(values, dtype, "W")).to(self.device)

    def prepared(self, features: Any, dtype: str) -> Callable[[Matrix], Tensor]:
        """Send a map's weights over, and return the function from rows to their features."""
        if isinstance(features, Layer | KernelMap) and features.scaler.offset is not None:
            if isinstance(features, Layer) and not any(map(callable, features.activations)):
                weights = self._send_once(features, features.weights, dtype)
                return partial(self._neurons, features, weights, dtype)
            if isinstance(features, KernelMap) and features.kernel.name in DISTANCE_KERNELS:
                centres = self._send_once(features, features.centres, dtype)
                return partial(self._kernel, features, centres, dtype)
        width = features.n_features  # callables, the other kernels and wide sparse rows
        return lambda X: self.send(features.fill(X, np.empty((X.shape[0], width), dtype)), dtype)

    def require_memory(self, n_bytes: int, job: str) -> None:
        """Refuse work that the device cannot hold. Only CUDA's memory is apart from the host's."""
        if n_bytes > (free := _free_bytes(self.device)):
            raise MemoryError(
                f"{job} needs about {n_bytes / 1e9:,.1f} GB on {self.device}, and "
                f"{free / 1e9:,.1f} GB is free there. Make the model smaller, or set device=None."
            )

    def _send_once(self, owner: FeatureMap | Readout, values: Array, dtype: str) -> Tensor:
        key = self.device, f"{values.dtype} as {dtype}"
        if key not in (sent := _SENT.setdefault(owner, {})):
            sent[key] = self.send(values, dtype)
        return sent[key]

    def _neurons(self, layer: Layer, weights: Tensor, dtype: str, rows: Matrix) -> Tensor:
        block = _product(self.send(lift_rows(layer.scaler(rows, dtype)), dtype), weights.T)
        for name, part in zip(layer.activations, block.split(layer.counts, dim=1), strict=True):
            _ACTIVATIONS[name](part)
        return block

    def _kernel(self, features: KernelMap, centres: Tensor, dtype: str, rows: Matrix) -> Tensor:
        name, points = features.kernel.name, self.send(features.scaler(rows, dtype), dtype)
        # By products, a row's distance to itself would be the root of a rounding error.
        mode = "use_mm_for_euclid_dist" if name == "rbf" else "donot_use_mm_for_euclid_dist"
        block = torch.cdist(points, centres, 1 if name == "laplacian" else 2, mode)
        block = (block.square_() if name == "rbf" else block).mul_(-features.kernel.rate)
        block.clip_(-80, 0)
        return (1 - block).mul_(block.exp_()) if name == "matern" else block.exp_()

    def _type_for(self, precision: Any) -> str | None:
        """Return the type to compute in here, or None if the host must do it."""
        try:
            exact = torch.get_float32_matmul_precision() == "highest"
        except RuntimeError:  # TF32 was switched on through the newer settings
            exact = False
        # TF32 keeps three digits. Its switch is global, so it is stepped around, not turned off.
        if exact and precision == "float32":
            return "float32"
        return "float64" if self.has_float64 else None


class _TorchGramSum(GramSum):
    def __init__(
        self, features: FeatureMap, job: GramJob, backend: TorchBackend, dtype: str
    ) -> None:
        super().__init__(features, job)
        needed = self.block_bytes + 8 * self.width * (self.block_rows + self.width)
        backend.require_memory(needed, f"The Gram matrix of {len(self.shift):,} features")
        self.block_bytes, self._send = 0, partial(backend.send, dtype=dtype)
        self._compute, self._shift = backend.prepared(self.features, dtype), self._send(self.shift)
        place = backend.device if backend.has_float64 else "cpu"
        self._sum = torch.zeros((self.width, self.width), dtype=torch.float64, device=place)

    def _products(self, rows: Matrix, targets: Array, roots: Array | None) -> Tensor:
        tail = self._send(append_columns(targets, 1))
        block = torch.cat([self._compute(rows).sub_(self._shift), tail], dim=1)
        if roots is not None:
            factors = self._send(roots)[:, None]
            block.masked_fill_(factors == 0, 0).mul_(factors)
        return _product(block.T, block)

    def add(self, block: tuple[Tensor, float]) -> None:
        self._sum.add_(block[0].to(self._sum.device), alpha=block[1])

    def total(self) -> Array:
        return _fetch(self._sum)


@cache
def open_device(name: Any) -> TorchBackend:
    """Return the backend for a device, if that works on this machine."""
    try:
        device = torch.ones(1, device=name).device
        torch.ones(1, device=device).cpu()
    except Exception as error:  # each kind of device has its own way of being absent
        kind = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        others = (
            [f"{kind.type}:{k}" for k in range(torch.accelerator.device_count())] if kind else []
        )
        raise ValueError(
            f"device={name!r} cannot be used ({str(error).splitlines()[0]}). "
            f"The devices here are {['cpu', *others]}; device=None uses NumPy."
        ) from None
    return TorchBackend(device, has_float64=device.type != "mps")


def _free_bytes(device: torch.device) -> float:
    if torch.device(device).type != "cuda":
        return np.inf
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return float(torch.cuda.mem_get_info(device)[0] + cached)


def _product(left: Tensor, right: Tensor) -> Tensor:
    # A caller's autocast would halve the precision of any product that has no `out`.
    return torch.matmul(left, right, out=left.new_empty((len(left), right.shape[1])))


def _fetch(tensor: Tensor) -> Array:
    return tensor.cpu().numpy()
