"""The functions that the search tries on a set of regressors."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from identification.data.records import Pairs
from identification.narx.settings import Settings
from kernelcore.errors import UsageError
from kernelcore.kernels.basic import Kernel
from kernelcore.kernels.composite import AnyKernel, Columns, Sum, named_kernel
from kernelcore.solvers.metric import Shape

PENALTIES = (1e-5, 1e-2, 1.0)
_SIZES = (4, 8, 16, 32, 64)
_PAIRS_PER_SUPPORT = 12
_PAIRS_PER_PARAMETER = 6
_MOST_PARAMETERS = 300
_C = (1.0, 10.0, 100.0)
_EPSILON = (0.05, 0.01)
_FIRM = 8.0  # a ridge that suits short or noisy records
_LIGHT = 0.02  # a weight of the one-step error that suits a noisy sensor, whose noise biases that error


@dataclass(frozen=True)
class Solved:
    """A fixed kernel with one of the three solvers. With no kernel it is the linear ARX model."""

    kernel: AnyKernel | None = None
    description: str = "linear ARX"
    solver: str = "lssvr"
    size: int = 0  # of lssvr, as is the penalty
    penalty: float = PENALTIES[1]
    C: float = 0.0  # of lp and svr, as is epsilon
    epsilon: float = 0.0
    refined: bool = False
    ahead_weight: float = 1.0  # of the one-step error in refinement
    stable: bool = False  # whether the poles of a linear model are kept from growing

    def __str__(self) -> str:
        names = ("size", "penalty") if self.solver == "lssvr" else ("C", "epsilon")
        values = [self.solver, *(f"{name} {getattr(self, name):.3g}" for name in names)]
        stages = ["kept stable"] * self.stable + ["refined" + _emphasis(self)] * self.refined
        return ", ".join([self.description, *(values if self.kernel else []), *stages])


@dataclass(frozen=True)
class Metric:
    """A kernel whose metric is learnt. `outputs_only` hides the inputs from it, as suits friction and springs."""

    shape: Shape
    ridge: float = 1.0
    outputs_only: bool = False
    ahead_weight: float = 1.0

    def __str__(self) -> str:
        seen = " of the outputs" * self.outputs_only
        profile, rank = self.shape
        return f"learnt metric, {profile} in {rank} direction(s){seen}, ridge {self.ridge:g}{_emphasis(self)}"


Method = Solved | Metric


def _emphasis(method: Method) -> str:
    return ", mainly in free run" * (method.ahead_weight < 1)


ARX = Solved()
SCOUTS = [Metric(Shape("gaussian", 1)), Metric(Shape("hinge", 2), _FIRM)]
_METRICS = [
    Metric(Shape("cubic", 3)),
    Metric(Shape("gaussian", 2)),
    Metric(Shape("hinge", 4), _FIRM),
    Metric(Shape("sigmoid", 6)),
    Metric(Shape("gaussian", 2), _FIRM),
    Metric(Shape("sigmoid", 3), outputs_only=True),
]
_OF_LONG_RECORDS = [Metric(Shape("cubic", 3), outputs_only=True)]
_LONG = 4000  # pairs


class _Form(NamedTuple):
    """A kernel before it is fitted to the spread of the columns."""

    structure: str
    family: str
    shape: float  # a polynomial's degree, or else the length over the spread of the columns that the kernel sees


_FORMS = [
    *(_Form("composite", "gaussian", width) for width in (0.5, 1, 2)),
    *(_Form("joint", "gaussian", width) for width in (0.5, 1, 3)),
    _Form("joint", "polynomial", 2),
    *(_Form(structure, "polynomial", 3) for structure in ("outputs", "composite", "joint")),
]
# The size and penalty with which the automatic search tries each of a few of them.
_FEW_FORMS = {
    _Form("outputs", "polynomial", 3): (12, 1e-5),
    _Form("joint", "polynomial", 2): (12, 1e-2),
    _Form("joint", "polynomial", 3): (24, 1e-5),
    _Form("composite", "gaussian", 1): (24, 1e-2),
    _Form("composite", "gaussian", 0.5): (32, 1e-4),
    _Form("composite", "gaussian", 2): (8, 1.0),
    _Form("joint", "gaussian", 1): (8, 1.0),
}


def support_budget(pairs: int) -> int:
    """How many support vectors the search may spend on so many pairs."""
    return max(12, pairs // _PAIRS_PER_SUPPORT)


def is_linear(method: Method) -> bool:
    """Whether the method fits ARX, with no kernel."""
    return isinstance(method, Solved) and method.kernel is None


def linear_methods(settings: Settings, pairs: Pairs) -> list[Solved]:
    """ARX, as fitted one step ahead and as refined in free run."""
    methods = [replace(ARX, refined=refined) for refined in _stages(settings, pairs)]
    is_open = settings.refine is None and methods[-1].refined
    return [*methods, *[replace(methods[-1], ahead_weight=_LIGHT)] * is_open]


def metric_methods(pairs: Pairs) -> list[Method]:
    """Learnt metrics of every profile."""
    has_both = 0 < len(pairs.y_lags) < pairs.x.shape[1]
    methods = _METRICS + _OF_LONG_RECORDS * (len(pairs) > _LONG)
    return [method for method in methods if has_both or not method.outputs_only]


def few_kernels(pairs: Pairs) -> list[Method]:
    """A few unlike fixed kernels, refined."""
    return [
        Solved(kernel, description, size=min(size, support_budget(len(pairs))), penalty=penalty, refined=True)
        for form, (size, penalty) in _FEW_FORMS.items()
        for kernel, description in _built([form], pairs).items()
    ]


def variations(method: Method, pairs: Pairs) -> list[Method]:
    """Methods like a good one, but larger, or held down more or less firmly, or fitted mainly in free run."""
    if isinstance(method, Metric):
        larger = method.shape._replace(rank=2 * method.shape.rank)
        affordable = larger.rank * pairs.x.shape[1] <= min(len(pairs) / _PAIRS_PER_PARAMETER, _MOST_PARAMETERS)
        freer = [replace(method, ridge=method.ridge / 4), *[replace(method, ahead_weight=_LIGHT)] * pairs.feeds_back]
        return [*freer, *[replace(method, shape=larger)] * affordable]
    size = min(2 * method.size, support_budget(len(pairs)))
    others = [replace(method, size=size), *(replace(method, penalty=method.penalty * by) for by in (0.01, 100))]
    return list(others) if method.kernel else []


def kernel_grid(settings: Settings, pairs: Pairs) -> list[Method]:
    """Every fixed kernel that the settings leave open, in an order that lets each fit reuse the one before."""
    if settings.solver in ("lp", "svr"):
        tubes = _given(settings.epsilon, [epsilon * float(pairs.y.std()) for epsilon in _EPSILON])
        grid = [Solved(solver=settings.solver, C=C, epsilon=tube) for tube in tubes for C in _given(settings.C, _C)]
    else:
        sizes = _given(settings.n_support, [size for size in _SIZES if size <= support_budget(len(pairs))])
        penalties = _given(settings.penalty, PENALTIES)
        grid = [Solved(size=int(size), penalty=penalty) for size in sizes for penalty in penalties]
    return [
        replace(method, kernel=kernel, description=description, refined=refined)
        for kernel, description in _kernels(settings, pairs).items()
        for method in grid
        for refined in _stages(settings, pairs)
    ]


def _stages(settings: Settings, pairs: Pairs) -> list[bool]:
    """Whether to try a method plain, refined, or both."""
    if not len(pairs.y_lags) or (settings.refine is None and not pairs.feeds_back):
        return [False]
    if settings.refine is not None:
        return [settings.refine]
    return [False] if settings.solver in ("lp", "svr") else [False, True]


def _given(value: float | None, choices: tuple[float, ...] | list[int] | list[float]) -> list[float]:
    return list(choices) if value is None else [value]


def _groups(structure: str, pairs: Pairs) -> list[range]:
    """The columns that each part of a kernel sees."""
    outputs = len(pairs.y_lags)
    everything = pairs.x.shape[1]
    parts = {"outputs": [range(outputs)], "inputs": [range(outputs, everything)], "joint": [range(everything)]}
    return [group for group in parts.get(structure, parts["outputs"] + parts["inputs"]) if group]


def _kernels(settings: Settings, pairs: Pairs) -> dict[AnyKernel, str]:
    """Each kernel over all the regressors, and its description."""
    kernel = settings.kernel
    structure = settings.structure or "composite"
    if not (groups := _groups(structure, pairs)):
        raise UsageError(f"the kernel is to see the {structure} alone, but they have no lags")
    if kernel and not isinstance(kernel, str):
        on_inputs = settings.input_kernel or kernel
        parts = [Columns(kernel if group.start < len(pairs.y_lags) else on_inputs, group) for group in groups]
        return {Sum(parts): f"{structure} {kernel.name}"}
    forms = _FORMS
    if kernel:
        forms = list(itertools.starmap(_Form, itertools.product(("composite", "joint"), [kernel], _shapes(kernel))))
    return _built([form._replace(structure=settings.structure or form.structure) for form in forms], pairs)


def _built(forms: list[_Form], pairs: Pairs) -> dict[AnyKernel, str]:
    kernels: dict[AnyKernel, str] = {}
    for structure, family, shape in forms:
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
