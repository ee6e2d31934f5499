"""The kernels that depend on a distance or on an inner product, each defined once for Python and compiled callers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernelcore.errors import DataError, UsageError
from kernelcore.jit.decorators import compiled, inlined
from kernelcore.jit.exponential import decay
from kernelcore.jit.lanes import WIDTH, load, spread, store
from kernelcore.kernels.names import KERNEL_NAMES, KernelName

GAUSSIAN, MATERN12, MATERN32, MATERN52, INVERSE_MULTIQUADRIC, LINEAR, POLYNOMIAL, SIGMOID = range(len(KERNEL_NAMES))

# (code, length, degree, offset). Compiled code gets this and never a function, which Numba could not cache.
KernelSpec = tuple[int, float, int, float]


@dataclass(frozen=True)
class Kernel:
    """A kernel; call it on two arrays of shape (samples, features) for their Gram matrix.

    With r = |x - z| / length and p = x . z / length^2:

    ======================  ==========================================
    gaussian                exp(-r^2 / 2)
    matern12                exp(-r)
    matern32                (1 + s) exp(-s), s = sqrt(3) r
    matern52                (1 + s + s^2 / 3) exp(-s), s = sqrt(5) r
    inverse_multiquadric    1 / sqrt(|x - z|^2 + length^2)
    linear                  p
    polynomial              (offset + p)^degree
    sigmoid                 tanh(offset + p)
    ======================  ==========================================

    Examples
    --------
    >>> Kernel("polynomial", degree=2)([[1.0], [2.0]]).tolist()
    [[4.0, 9.0], [9.0, 25.0]]
    """

    name: KernelName = "gaussian"
    length: float = 1.0
    degree: int = 3
    offset: float = 1.0

    def __post_init__(self) -> None:
        if self.name not in KERNEL_NAMES:
            raise UsageError(f"unknown kernel {self.name!r}; choose from {', '.join(KERNEL_NAMES)}")
        if not 0 < self.length < np.inf or self.degree < 1:
            raise UsageError("a kernel needs a positive length and a degree of at least 1")

    @property
    def spec(self) -> KernelSpec:
        return KERNEL_NAMES.index(self.name), float(self.length), int(self.degree), float(self.offset)

    def __call__(self, x: ArrayLike, z: ArrayLike | None = None) -> np.ndarray:
        left = np.array(x, dtype=np.float64, order="C")
        right = left if z is None else np.asarray(z, dtype=np.float64)
        if left.ndim != 2 or left.shape[1:] != right.shape[1:] or left.shape[1] == 0:
            raise DataError(f"a kernel needs two tables with the same columns, not {left.shape} and {right.shape}")
        gram = np.empty((len(left), len(right)))
        fill_gram(self.spec, left, np.array(right.T, order="C"), gram)
        return gram


@inlined
def _term(radial: bool, z: Any, x: float) -> Any:
    return (z - x) * (z - x) if radial else z * x


@inlined
def matern32(s: Any) -> Any:
    """That kernel as a function of s, as the table of `Kernel` has it, and in the precision of s."""
    return (type(s)(1) + s) * decay(s)


@compiled
def fill_gram(spec: KernelSpec, x: np.ndarray, z_transposed: np.ndarray, gram: np.ndarray) -> None:
    """Set gram[i, j] = k(x[i], z_transposed[:, j]), where all three are C-contiguous and of one precision."""
    rows, columns = gram.shape
    real = gram.dtype.type
    whole = columns - columns % WIDTH
    radial = spec[0] < LINEAR
    for i in range(rows):
        for j in range(0, whole, WIDTH):
            totals = spread(real(0))
            for feature in range(x.shape[1]):
                totals += _term(radial, load(z_transposed[feature], j), x[i, feature])
            store(gram[i], j, totals)
        for j in range(whole, columns):
            total = real(0)
            for feature in range(x.shape[1]):
                total += _term(radial, z_transposed[feature, j], x[i, feature])
            gram[i, j] = total
    apply_profile(spec, gram.reshape(-1))


@compiled
def apply_profile(spec: KernelSpec, values: np.ndarray) -> None:
    """Turn squared distances (inner products, from `LINEAR` on) into kernel values, in place."""
    code, length, degree, offset = spec
    real = values.dtype.type
    one = real(1)
    scale = real(1 / length**2)
    if code == GAUSSIAN:
        for i in range(values.size):
            values[i] = decay(real(0.5) * scale * values[i])
    elif code == MATERN12:
        for i in range(values.size):
            values[i] = decay(np.sqrt(scale * values[i]))
    elif code == MATERN32:
        for i in range(values.size):
            values[i] = matern32(np.sqrt(real(3) * scale * values[i]))
    elif code == MATERN52:
        for i in range(values.size):
            s = np.sqrt(real(5) * scale * values[i])
            values[i] = (one + s + s * s * real(1 / 3)) * decay(s)
    elif code == INVERSE_MULTIQUADRIC:
        for i in range(values.size):
            values[i] = one / np.sqrt(values[i] + real(length**2))
    elif code == SIGMOID:
        for i in range(values.size):
            values[i] = np.tanh(offset + scale * values[i])
    elif code == POLYNOMIAL:
        for i in range(values.size):
            values[i] = (offset + scale * values[i]) ** degree
    else:
        for i in range(values.size):
            values[i] *= scale
