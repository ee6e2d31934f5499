"""The compiled form of any kernel: a sum of products of factors, held in tables that one routine evaluates.

Each point is first turned into features (its columns, or its wavelet translates or phases). The features of the
support vectors are computed once, which is what makes a step of a simulation cheap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled, inlined, lean
from kernelcore.kernels.basic import LINEAR, KernelSpec, fill_gram
from kernelcore.kernels.wavelets import PHASES, add_projection, b_spline, fill_phases, fill_translates, morlet

PLAIN, MORLET, B_SPLINE, PROJECTION, SCALING_TRANSLATES, WAVELET_TRANSLATES = range(6)


@dataclass(frozen=True)
class Factor:
    """A `PLAIN` kernel on several columns, or one of the other families on a single column."""

    family: int
    columns: tuple[int, ...]
    spec: KernelSpec = (LINEAR, 1.0, 1, 0.0)
    rolloff: float = 0.0
    shifts: tuple[int, int] = (0, 0)
    levels: tuple[tuple[float, float], ...] = ()  # (2^j, weight)

    @property
    def width(self) -> int:
        """How many features a point has."""
        if self.family < PROJECTION:
            return len(self.columns)
        return len(self.levels) * (PHASES if self.family == PROJECTION else self.shifts[1] - self.shifts[0] + 1)


Term = tuple[float, tuple[Factor, ...]]

_INTEGERS = ("family", "code", "degree", "first_shift", "column", "level", "levels", "start", "stop", "ends_term")
_ROW = np.dtype(
    [(name, np.int64) for name in _INTEGERS]
    + [(name, np.float64) for name in ("length", "offset", "rolloff", "weight")]
)


class Tables(NamedTuple):
    """A kernel as arrays: a row for each factor, which points into the lists of columns and levels."""

    factors: np.ndarray
    columns: np.ndarray
    levels: np.ndarray
    width: int


def tabulate(terms: Sequence[Term]) -> Tables:
    """Lay out a sum of products of factors for compiled code."""
    rows = []
    columns: list[int] = []
    levels: list[tuple[float, float]] = []
    width = 0
    for weight, factors in terms:
        for place, factor in enumerate(factors, start=1):
            code, length, degree, offset = factor.spec
            places = len(columns), len(levels), len(factor.levels), width, width + factor.width, place == len(factors)
            rows.append(
                (factor.family, code, degree, factor.shifts[0], *places, length, offset, factor.rolloff, weight)
            )
            columns += factor.columns
            levels += factor.levels
            width += factor.width
    return Tables(np.array(rows, _ROW), np.array(columns, np.int64), np.array(levels, np.float64).reshape(-1, 2), width)


def embed(tables: Tables, points: np.ndarray) -> np.ndarray:
    """The features of the points, one point a column."""
    features = np.empty((tables.width, len(points)))
    _embed_all(tables, _plain(points), np.empty(tables.width), features)
    return features


def gram_matrix(tables: Tables, points: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The kernel between points (rows) and embedded points (columns). Quickest with the longer list embedded."""
    gram = np.empty((len(points), features.shape[1]))
    _fill_all(tables, _plain(points), features, gram)
    return gram


def _plain(points: np.ndarray) -> np.ndarray:
    return np.require(points, np.float64, ["C", "W"])  # any other layout would be compiled for anew


@lean
def _embed_all(tables: Tables, points: np.ndarray, own: np.ndarray, features: np.ndarray) -> None:
    for i in range(len(points)):
        _embed_point(tables, points[i], own)
        for feature in range(tables.width):
            features[feature, i] = own[feature]


@compiled
def _fill_all(tables: Tables, points: np.ndarray, features: np.ndarray, gram: np.ndarray) -> None:
    own = np.empty(tables.width)
    scratch = np.empty((2, features.shape[1]))
    for i in range(len(points)):
        fill_row(tables, points[i], features, own, scratch, gram[i])


@inlined
def _embed_point(tables: Tables, point: np.ndarray, own: np.ndarray) -> None:
    for factor in tables.factors:
        if factor.family < PROJECTION:
            for place in range(factor.stop - factor.start):
                own[factor.start + place] = point[tables.columns[factor.column + place]]
            continue
        x = point[tables.columns[factor.column]]
        width = (factor.stop - factor.start) // factor.levels
        for level in range(factor.levels):
            scale = tables.levels[factor.level + level, 0]
            weight = tables.levels[factor.level + level, 1]
            part = own[factor.start + level * width : factor.start + (level + 1) * width]
            if factor.family == PROJECTION:
                fill_phases(scale * x, factor.rolloff, part)
            else:
                detail = factor.family == WAVELET_TRANSLATES
                fill_translates(scale * x - factor.first_shift, factor.rolloff, detail, np.sqrt(scale * weight), part)


@lean
def fill_row(
    tables: Tables, point: np.ndarray, features: np.ndarray, own: np.ndarray, scratch: np.ndarray, row: np.ndarray
) -> None:
    """Set row[j] to the kernel between `point` and embedded point j.

    `own`, of shape (tables.width,), and `scratch`, of shape (2, len(row)), are working space.
    """
    _embed_point(tables, point, own)
    for j in range(row.size):
        row[j] = 0.0
        scratch[1, j] = 1.0
    for index in range(len(tables.factors)):
        _fill_factor(tables, index, own, features, scratch[:1])
        factor = tables.factors[index]
        if factor.ends_term:
            weight = factor.weight
            for j in range(row.size):
                row[j] += weight * scratch[0, j] * scratch[1, j]
                scratch[1, j] = 1.0
        else:
            for j in range(row.size):
                scratch[1, j] *= scratch[0, j]


@inlined
def _fill_factor(tables: Tables, index: int, own: np.ndarray, features: np.ndarray, values: np.ndarray) -> None:
    factor = tables.factors[index]
    start, stop = factor.start, factor.stop
    if factor.family == MORLET:
        for j in range(values.size):
            values[0, j] = morlet((own[start] - features[start, j]) / factor.length)
    elif factor.family == B_SPLINE:
        for j in range(values.size):
            values[0, j] = b_spline((own[start] - features[start, j]) / factor.length, factor.degree)
    elif factor.family == PROJECTION:
        for j in range(values.size):
            values[0, j] = 0.0
        for level in range(factor.levels):
            first = start + level * PHASES
            weight = tables.levels[factor.level + level, 0] * tables.levels[factor.level + level, 1]
            add_projection(own[first:stop], features[first:stop], factor.rolloff, weight, values[0])
    else:  # a plain kernel; on translates it is the linear one
        spec = factor.code, factor.length, factor.degree, factor.offset
        fill_gram(spec, own[start:stop].reshape(1, -1), features[start:stop], values)
