"""Wavelet, Morlet and B-spline kernels, and sums and products of any kernels over groups of columns.

Like `Kernel`, each is called on two arrays of shape (samples, features) for their Gram matrix.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Union, cast

import numpy as np
from numpy.typing import ArrayLike

from kernelcore.errors import DataError, UsageError
from kernelcore.kernels import factors
from kernelcore.kernels.basic import Kernel
from kernelcore.kernels.factors import Factor, Tables, Term
from kernelcore.kernels.names import KERNEL_NAMES, KernelName

AnyKernel = Union[Kernel, "Wavelet", "Morlet", "BSpline", "Columns", "Sum", "Product"]
Range = tuple[int, int]

FAMILIES = (*KERNEL_NAMES, "wavelet", "morlet", "bspline")

_BLOCK_ROWS = 4096
_LARGEST_LEVEL = 30
_LARGEST_SHIFT = 1000
_LARGEST_SPLINE_DEGREE = 15


class _Expression:
    def terms(self, columns: tuple[int, ...]) -> list[Term]:
        """The kernel on these columns of a table, multiplied out."""
        raise NotImplementedError

    def __call__(self, x: ArrayLike, z: ArrayLike | None = None) -> np.ndarray:
        left = np.asarray(x, dtype=np.float64)
        right = left if z is None else np.asarray(z, dtype=np.float64)
        if left.ndim != 2 or left.shape[1:] != right.shape[1:] or left.shape[1] == 0:
            raise DataError(f"a kernel needs two tables with the same columns, not {left.shape} and {right.shape}")
        return gram(self, left, right)


def _terms(kernel: Kernel | _Expression, columns: tuple[int, ...]) -> list[Term]:
    if isinstance(kernel, Kernel):
        return [(1.0, (Factor(factors.PLAIN, columns, kernel.spec),))]
    return kernel.terms(columns)


@functools.lru_cache(maxsize=256)
def tables_of(kernel: Kernel | _Expression, n_columns: int) -> Tables:
    """A kernel in the form that compiled code takes."""
    return factors.tabulate(_terms(kernel, tuple(range(n_columns))))


def gram(kernel: Kernel | _Expression, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Any kernel between two checked tables. Quickest with the longer one second."""
    tables = tables_of(kernel, x.shape[1])
    return factors.gram_matrix(tables, x, factors.embed(tables, z))


def evaluate(kernel: Kernel | _Expression, centres: np.ndarray, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """sum_i weights[i] kernel(centres[i], x), in memory that does not grow with the rows of x."""
    values = np.zeros(len(x))
    for start in range(0, len(x) if len(weights) else 0, _BLOCK_ROWS):
        values[start : start + _BLOCK_ROWS] = weights @ gram(kernel, centres, x[start : start + _BLOCK_ROWS])
    return values


@dataclass(frozen=True)
class Wavelet(_Expression):
    """The product over the columns of raised-cosine projection kernels, each summed over a range of levels.

    Parameters
    ----------
    levels
        The coarsest and finest level j, or one such pair for each column. Level j resolves lengths of 2^-j.
    function
        "phi" sums the projections Q_j onto the approximation spaces and "psi" those onto the detail spaces, W_j.
        "graded" is 2^-j (Q_j + W_j / 16 + W_j+1 / 16^2 + ...) from the coarsest j, with one term for each level.
    weights
        For "phi" and "psi": "dyadic" weighs level j by 2^-j, and "unit" by 1.
    rolloff
        b. The functions are orthonormal for 0 < b <= 1/3.
    shifts
        The first and last translate k to sum over. None sums them all, in closed form. A truncated kernel is a
        different kernel: it fades once 2^j x leaves the range.
    any_rolloff
        Allow a truncated kernel a b above 1/3. It is still positive semidefinite, but no projection.

    Examples
    --------
    >>> Wavelet(levels=(0, 1))([[0.0], [0.5], [1.0]]).shape
    (3, 3)
    """

    levels: Range | tuple[Range, ...] = (-2, 0)
    function: Literal["graded", "phi", "psi"] = "graded"
    weights: Literal["dyadic", "unit"] = "dyadic"
    rolloff: float = 1 / 3
    shifts: Range | None = None
    any_rolloff: bool = False
    name: Literal["wavelet"] = field(default="wavelet", repr=False)

    def __post_init__(self) -> None:
        ranges = _ranges(self.levels, "levels", _LARGEST_LEVEL)
        object.__setattr__(self, "levels", ranges[0] if np.ndim(self.levels) == 1 else ranges)
        if self.shifts is not None:
            object.__setattr__(self, "shifts", _ranges([self.shifts], "shifts", _LARGEST_SHIFT)[0])
        if self.function not in ("graded", "phi", "psi") or self.weights not in ("dyadic", "unit"):
            raise UsageError("a wavelet's function is graded, phi or psi, and its weights are dyadic or unit")
        if self.function == "graded" and self.shifts is not None:
            raise UsageError("the graded wavelet kernel has a closed form only; with shifts, choose phi or psi")
        if not 0 < self.rolloff <= (1e3 if self.any_rolloff and self.shifts else 1 / 3):
            raise UsageError("the roll-off must be in (0, 1/3]; a larger one needs shifts and any_rolloff")

    def terms(self, columns: tuple[int, ...]) -> list[Term]:
        ranges = _ranges(self.levels, "levels", _LARGEST_LEVEL)
        if np.ndim(self.levels) == 1:
            ranges *= len(columns)
        if len(ranges) != len(columns):
            raise UsageError(f"the wavelet has levels for {len(ranges)} columns, but is given {len(columns)}")
        return [(1.0, tuple(self._factor(column, *levels) for column, levels in zip(columns, ranges, strict=True)))]

    def _factor(self, column: int, coarsest: int, finest: int) -> Factor:
        weights = {j: 2.0**-j if self.weights == "dyadic" else 1.0 for j in range(coarsest, finest + 1)}
        family = factors.PROJECTION
        if self.shifts is not None:
            family = factors.SCALING_TRANSLATES if self.function == "phi" else factors.WAVELET_TRANSLATES
        elif self.function == "psi":
            weights = _telescope({}, weights)
        elif self.function == "graded":
            details = {j: 2.0**-coarsest / 16.0 ** (j + 1 - coarsest) for j in range(coarsest, finest)}
            weights = _telescope({coarsest: 2.0**-coarsest}, details)
        levels = tuple((2.0**j, weight) for j, weight in weights.items())
        return Factor(family, (column,), rolloff=self.rolloff, shifts=self.shifts or (0, 0), levels=levels)


def _telescope(approximations: dict[int, float], details: dict[int, float]) -> dict[int, float]:
    """The weights of the Q_j alone, since W_j = Q_j+1 - Q_j."""
    weights = Counter(approximations)
    weights.subtract(details)
    weights.update({j + 1: weight for j, weight in details.items()})
    return dict(weights)


def _ranges(given: Sequence[object], what: str, limit: int) -> tuple[Range, ...]:
    pairs = np.atleast_2d(np.array(given, dtype=object))
    whole = pairs.shape[1:] == (2,) and all(isinstance(end, int | np.integer) for end in pairs.flat)
    if not whole or not all(-limit <= first <= last <= limit for first, last in pairs):
        raise UsageError(f"a wavelet's {what} are pairs (first, last) of whole numbers from {-limit} to {limit}")
    return tuple((int(first), int(last)) for first, last in pairs)


@dataclass(frozen=True)
class Morlet(_Expression):
    """The product over the columns of cos(1.75 t) exp(-t^2 / 2), with t = (x - z) / length.

    >>> Morlet(length=2)([[0.0]], [[0.0], [2.0]]).round(3).tolist()
    [[1.0, -0.108]]
    """

    length: float = 1.0
    name: Literal["morlet"] = field(default="morlet", repr=False)

    def __post_init__(self) -> None:
        if not 0 < self.length < math.inf:
            raise UsageError("a Morlet kernel needs a positive length")

    def terms(self, columns: tuple[int, ...]) -> list[Term]:
        return [(1.0, tuple(Factor(factors.MORLET, (column,), (0, self.length, 0, 0.0)) for column in columns))]


@dataclass(frozen=True)
class BSpline(_Expression):
    """The product over the columns of the centred B-spline of odd `degree` at (x - z) / length.

    >>> BSpline(degree=1)([[0.0]], [[0.0], [0.5], [2.0]]).tolist()
    [[1.0, 0.5, 0.0]]
    """

    length: float = 1.0
    degree: int = 3
    name: Literal["bspline"] = field(default="bspline", repr=False)

    def __post_init__(self) -> None:
        if not 0 < self.length < math.inf or self.degree not in range(1, _LARGEST_SPLINE_DEGREE + 1, 2):
            raise UsageError(f"a B-spline kernel needs a positive length and an odd degree to {_LARGEST_SPLINE_DEGREE}")

    def terms(self, columns: tuple[int, ...]) -> list[Term]:
        spec = 0, self.length, self.degree, 0.0
        return [(1.0, tuple(Factor(factors.B_SPLINE, (column,), spec) for column in columns))]


@dataclass(frozen=True)
class Columns(_Expression):
    """A kernel that sees only some columns, counted from zero, multiplied by a weight.

    >>> Columns(Kernel("linear"), [1])([[9.0, 2.0]], [[9.0, 3.0]]).tolist()
    [[6.0]]
    """

    kernel: AnyKernel
    columns: Sequence[int]
    weight: float = 1.0
    name: Literal["columns"] = field(default="columns", repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(map(int, self.columns)))
        if not self.columns or min(self.columns) < 0 or not 0 < self.weight < math.inf:
            raise UsageError("a group needs at least one column, counted from zero, and a positive weight")

    def terms(self, columns: tuple[int, ...]) -> list[Term]:
        if max(self.columns) >= len(columns):
            raise UsageError(f"the kernel asks for column {max(self.columns)}, but there are only {len(columns)}")
        chosen = tuple(columns[place] for place in self.columns)
        return [(self.weight * weight, product) for weight, product in _terms(self.kernel, chosen)]


@dataclass(frozen=True)
class _Combination(_Expression):
    parts: Sequence[AnyKernel]

    def __post_init__(self) -> None:
        object.__setattr__(self, "parts", tuple(self.parts))
        if not self.parts or not all(isinstance(part, KERNEL_TYPES) for part in self.parts):
            raise UsageError("a sum or product needs one kernel or more, and nothing else")


@dataclass(frozen=True)
class Sum(_Combination):
    """The sum of kernels.

    >>> Sum([Kernel("linear"), Kernel("gaussian")])([[2.0]]).tolist()
    [[5.0]]
    """

    name: Literal["sum"] = field(default="sum", repr=False)

    def terms(self, columns: tuple[int, ...]) -> list[Term]:
        return [term for part in self.parts for term in _terms(part, columns)]


@dataclass(frozen=True)
class Product(_Combination):
    """The product of kernels.

    >>> Product([Kernel("linear"), Kernel("linear")])([[2.0]], [[3.0]]).tolist()
    [[36.0]]
    """

    name: Literal["product"] = field(default="product", repr=False)

    def terms(self, columns: tuple[int, ...]) -> list[Term]:
        return [
            (math.prod(weight for weight, _ in chosen), tuple(factor for _, product in chosen for factor in product))
            for chosen in itertools.product(*(_terms(part, columns) for part in self.parts))
        ]


KERNEL_TYPES = (Kernel, Wavelet, Morlet, BSpline, Columns, Sum, Product)


def named_kernel(family: str, length: float) -> AnyKernel:
    """The kernel of one of the `FAMILIES` that is about as wide as a Gaussian of this length."""
    if family == "wavelet":
        coarsest = int(np.clip(round(-math.log2(length)) - 1, -_LARGEST_LEVEL, _LARGEST_LEVEL - 2))
        return Wavelet((coarsest, coarsest + 2))
    if family == "morlet":
        return Morlet(2 * length)
    return BSpline(math.sqrt(3) * length) if family == "bspline" else Kernel(cast(KernelName, family), length)
