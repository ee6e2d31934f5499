"""The models that the search tries, and how one is fitted."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from identification.data.records import Pairs
from identification.narx.functions.expansion import Expansion
from identification.narx.functions.limits import Limits
from identification.narx.functions.refinement import refine
from identification.narx.settings import Settings
from kernelcore.errors import UsageError
from kernelcore.kernels.basic import Kernel
from kernelcore.kernels.composite import AnyKernel, Columns, Sum, named_kernel
from kernelcore.solvers.fitting import Fit, Problem, candidate_rows, fit_trend

_MOST_REFINED = 200
_PENALTIES = (1e-5, 1e-2, 1.0)
_SIZES = (4, 8, 16, 32, 64)
_PAIRS_PER_SUPPORT = 12
_C = (1.0, 10.0, 100.0)
_EPSILON = (0.05, 0.01)

# (structure, family, width or degree). A width is the length over the spread of the columns that the kernel sees.
_MENU: list[tuple[str, str, float]] = [
    *(("composite", "gaussian", width) for width in (0.5, 1, 2)),
    *(("joint", "gaussian", width) for width in (0.5, 1, 3)),
    ("joint", "polynomial", 2),
    *((structure, "polynomial", 3) for structure in ("outputs", "composite", "joint")),
]


@dataclass(frozen=True)
class Candidate:
    """`values` are the solver's two settings. With no kernel it is the linear ARX model."""

    kernel: AnyKernel | None = None
    description: str = "linear ARX"
    solver: str = "lssvr"
    values: tuple[float, float] = (0, 0.0)
    refined: bool = False

    def __str__(self) -> str:
        names = ("size", "penalty") if self.solver == "lssvr" else ("C", "epsilon")
        values = [f"{name} {value:.3g}" for name, value in zip(names, self.values, strict=True)]
        return ", ".join(
            [self.description, *([self.solver, *values] if self.kernel else []), *["refined"] * self.refined]
        )


ARX = Candidate()


def support_budget(pairs: int) -> int:
    """How many support vectors the search may spend on so many pairs."""
    return max(12, pairs // _PAIRS_PER_SUPPORT)


def candidates(settings: Settings, pairs: Pairs) -> list[Candidate]:
    """All that the settings leave open, in an order that lets each fit reuse the one before."""
    solver = settings.solver or "lssvr"
    either = [False, True] if solver == "lssvr" else [False]
    stages = [False] if not len(pairs.y_lags) else either if settings.refine is None else [settings.refine]
    if settings.n_support == 0:
        return [Candidate(refined=refined) for refined in stages]
    if solver == "lssvr":
        sizes = [size for size in _SIZES if size <= support_budget(len(pairs))]
        grid = list(itertools.product(_given(settings.n_support, sizes), _given(settings.penalty, _PENALTIES)))
    else:
        tubes = _given(settings.epsilon, [epsilon * float(pairs.y.std()) for epsilon in _EPSILON])
        grid = [(C, epsilon) for epsilon in tubes for C in _given(settings.C, _C)]
    all_open = settings.linear and not (settings.kernel or settings.solver or settings.n_support)
    return [Candidate(refined=refined) for refined in stages if all_open] + [
        Candidate(kernel, description, solver, values, refined)
        for kernel, description in _kernels(settings, pairs).items()
        for values in grid
        for refined in stages
    ]


def quick_candidates(pairs: Pairs) -> list[Candidate]:
    """A few unlike models, which are enough to tell good lags from poor ones."""
    menu = [("composite", "gaussian", 1.0), ("joint", "gaussian", 1.0), ("outputs", "polynomial", 3.0)]
    size = min(16, support_budget(len(pairs)))
    kernels = zip(_built(menu, pairs), _PENALTIES[1:2] * 2 + _PENALTIES[:1], strict=False)
    return [ARX, *(Candidate(kernel, "", "lssvr", (size, penalty), refined=True) for kernel, penalty in kernels)]


def _given(value: float | None, choices: tuple[float, ...] | list[int] | list[float]) -> list[float]:
    return list(choices) if value is None else [value]


def _groups(structure: str, pairs: Pairs) -> list[range]:
    """The columns that each part of a kernel sees."""
    outputs, everything = len(pairs.y_lags), pairs.x.shape[1]
    parts = {"outputs": [range(outputs)], "inputs": [range(outputs, everything)], "joint": [range(everything)]}
    return [group for group in parts.get(structure, parts["outputs"] + parts["inputs"]) if group]


def _kernels(settings: Settings, pairs: Pairs) -> dict[AnyKernel, str]:
    """Each kernel over all the regressors, and its description."""
    kernel, structure = settings.kernel, settings.structure or "composite"
    if not (groups := _groups(structure, pairs)):
        raise UsageError(f"the kernel is to see the {structure} alone, but they have no lags")
    if kernel and not isinstance(kernel, str):
        on_inputs = settings.input_kernel or kernel
        parts = [Columns(kernel if group.start < len(pairs.y_lags) else on_inputs, group) for group in groups]
        return {Sum(parts): f"{structure} {kernel.name}"}
    menu = list(itertools.product(("composite", "joint"), [kernel], _shapes(kernel))) if kernel else _MENU
    return _built([(settings.structure or own, family, shape) for own, family, shape in menu], pairs)


def _built(menu: list[tuple[str, str, float]], pairs: Pairs) -> dict[AnyKernel, str]:
    kernels: dict[AnyKernel, str] = {}
    for structure, family, shape in menu:
        spreads = {group: math.sqrt(pairs.x[:, group].var(axis=0).sum()) or 1.0 for group in _groups(structure, pairs)}
        if parts := [Columns(_shaped(family, shape, spread), group) for group, spread in spreads.items()]:
            measure = "degree" if family == "polynomial" else "width"
            kernels.setdefault(Sum(parts), f"{structure} {family} of {measure} {shape:g}")
    return kernels


def _shapes(family: str) -> tuple[float, ...]:
    return {"polynomial": (2, 3), "linear": (1.0,)}.get(family, (0.5, 1.0, 2.0, 4.0))


def _shaped(family: str, shape: float, spread: float) -> AnyKernel:
    if family == "polynomial":
        return Kernel("polynomial", 2 * spread, int(shape))
    return named_kernel(family, shape * spread)


class Fitter:
    """Fits candidates to one set of pairs, keeping what the next candidate may share with the last."""

    def __init__(self, pairs: Pairs, settings: Settings, limits: Limits) -> None:
        self._pairs, self._settings, self._limits = pairs, settings, limits
        self._problem: tuple[AnyKernel, Problem] | None = None
        self._fitted: dict[Candidate, Expansion] = {}

    def __call__(self, candidate: Candidate) -> Expansion:
        if candidate not in self._fitted:
            self._fitted[candidate] = self._refined(candidate) if candidate.refined else self._solved(candidate)
        return self._fitted[candidate]

    @cached_property
    def _rows(self) -> np.ndarray:
        """A greedy fit loses little by choosing among several times as many samples as it keeps."""
        greedy = self._settings.solver in (None, "lssvr")
        return candidate_rows(self._pairs.x, max(192, 4 * (self._settings.n_support or 0)) if greedy else None)

    def _solved(self, candidate: Candidate) -> Expansion:
        x, y = self._pairs.x, self._pairs.y
        if candidate.kernel is None:
            fit: Fit = fit_trend(x, y)
        else:
            if not self._problem or self._problem[0] != candidate.kernel:
                trend = "linear" if self._settings.linear else "none" if candidate.solver == "lp" else "constant"
                self._problem = candidate.kernel, Problem(candidate.kernel, x, y, trend, self._rows)  # type: ignore[arg-type]
            fit = getattr(self._problem[1], candidate.solver)(*candidate.values)
        kernel = candidate.kernel or Kernel("linear")
        return Expansion(kernel, x[fit.support], fit.weights, fit.slopes, fit.bias, self._limits)

    def _refined(self, candidate: Candidate) -> Expansion:
        model = self(replace(candidate, refined=False))
        if len(model.weights) > _MOST_REFINED:
            raise UsageError(f"refinement takes at most {_MOST_REFINED} support vectors, not {len(model.weights)}")
        if candidate.kernel and self._settings.linear:
            # A fit that runs worse than the linear model, or diverges, is a poorer start than that model.
            linear = self(Candidate(refined=True))
            if not model.error(self._pairs) <= linear.error(self._pairs):
                model = replace(model, weights=0 * model.weights, slopes=linear.slopes, bias=linear.bias)
        penalty = candidate.values[1] if candidate.solver == "lssvr" else _PENALTIES[1]
        return refine(model, self._pairs, penalty=penalty, linear=self._settings.linear)
