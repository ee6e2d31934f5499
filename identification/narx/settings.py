"""Everything that decides a NARX fit. What is left as None is chosen from the training data."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from identification.data.records import Lags
from kernelcore.errors import UsageError
from kernelcore.kernels.composite import FAMILIES, KERNEL_TYPES, AnyKernel, Columns, Product, Sum

LONGEST_LAG = 10_000
LEARNT_METRIC = "metric"
DELAYS_PER_LAG = 5  # dead times up to so many times `max_lag` are the usual ones
_AUTONOMOUS_HORIZON = 10
_LARGEST_WHOLE = 1_000_000
_BY_NAME = {kind.name: kind for kind in reversed(KERNEL_TYPES)}


def kernel_from(table: Any) -> AnyKernel:
    """A kernel from a mapping of its fields, as in a settings or model file. A kernel passes through."""
    if isinstance(table, KERNEL_TYPES):
        return table
    if not isinstance(table, dict) or not isinstance(table.get("name"), str):
        raise UsageError("a kernel is a table with a name, such as {name = 'gaussian', length = 2}")
    kind = _BY_NAME.get(table["name"], KERNEL_TYPES[0])
    fields = dict(table)
    if unknown := set(fields) - set(kind.__dataclass_fields__):
        raise UsageError(f"the {table['name']} kernel has no setting {min(unknown)!r}")
    for name, value in fields.items():
        _check_number(kind.__dataclass_fields__[name].type, value, f"the {name} of the {table['name']} kernel")
    if kind is Columns:
        fields["kernel"] = kernel_from(fields.get("kernel"))
    elif kind in (Sum, Product) and isinstance(fields.get("parts"), list | tuple):
        fields["parts"] = [kernel_from(part) for part in fields["parts"]]
    try:
        return kind(**fields)
    except TypeError:
        raise UsageError(f"a setting of the {table['name']} kernel is missing or of the wrong type") from None


def _check_number(annotation: Any, value: Any, what: str) -> None:
    """Refuse a number of the wrong type. Compiled code takes it as it comes, and would cut 2.5 down to 2."""
    for number in value if annotation == Sequence[int] and isinstance(value, list | tuple) else [value]:
        if annotation in (int, Sequence[int]) and not (isinstance(number, int) and abs(number) < _LARGEST_WHOLE):
            raise UsageError(f"{what} is of the wrong type: it takes whole numbers below {_LARGEST_WHOLE:,}")
        if annotation is float and not (isinstance(number, int | float) and abs(number) < 1e300):
            raise UsageError(f"{what} is of the wrong type: it takes a finite number")


def _kernel_or_family(value: Any) -> Any:
    if isinstance(value, str) and value not in (*FAMILIES, LEARNT_METRIC):
        raise UsageError(f"unknown kernel {value!r}; choose from {', '.join(FAMILIES)}, {LEARNT_METRIC}")
    return value if value is None or isinstance(value, str) else kernel_from(value)


_LAGS = TypeAdapter(list[Annotated[int, Field(ge=0, le=LONGEST_LAG)]])


def _lag_list(value: Any) -> tuple[int, ...]:
    try:
        if np.isscalar(value):
            return tuple(range(1, _LAGS.validate_python([value])[0] + 1))
        return tuple(sorted(set(_LAGS.validate_python(list(value)))))
    except (ValidationError, TypeError):
        raise UsageError(f"lags are whole numbers from 0 to {LONGEST_LAG}, not {value!r}") from None


def _output_lags(value: Any) -> Any:
    if value is not None and 0 in (value := _lag_list(value)):
        raise UsageError("the output's lags start at 1")
    return value


def _input_lags(value: Any) -> Any:
    if value is None:
        return None
    each = isinstance(value, list | tuple | np.ndarray) and not all(map(np.isscalar, value))
    return tuple(map(_lag_list, value if each else [value]))


class Settings(BaseModel):
    """The keywords of `NARX`, and the keys of its settings file. The manual's page on the search describes each.

    Examples
    --------
    >>> Settings(y_lags=2, u_lags=[0, 3]).y_lags
    (1, 2)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    y_lags: Annotated[tuple[int, ...] | None, BeforeValidator(_output_lags)] = None
    u_lags: Annotated[tuple[tuple[int, ...], ...] | None, BeforeValidator(_input_lags)] = None
    max_lag: int = Field(default=10, ge=1, le=50)

    kernel: Annotated[Any, BeforeValidator(_kernel_or_family)] = None
    input_kernel: Annotated[Any, BeforeValidator(lambda value: value and kernel_from(value))] = None
    structure: Literal["composite", "joint", "outputs", "inputs"] | None = None
    linear: bool = True
    scale: bool = True
    saturation: bool = True
    screen: bool = True
    feedback: bool | None = None

    solver: Literal["lssvr", "lp", "svr"] | None = None
    C: float | None = Field(default=None, gt=0, lt=1e15)
    epsilon: float | None = Field(default=None, ge=0, lt=1e15)
    n_support: int | None = Field(default=None, ge=0, le=1000)
    penalty: float | None = Field(default=None, ge=0)
    refine: bool | None = None

    folds: int = Field(default=4, ge=2, le=20)
    horizon: int | None = Field(default=None, ge=1)
    average: int = Field(default=8, ge=1, le=20)
    intervals: bool = False

    @model_validator(mode="after")
    def _agree(self) -> Self:
        has_tube = self.solver in ("lp", "svr")
        for name in ("n_support", "penalty") if has_tube else ("C", "epsilon"):
            if getattr(self, name) is not None:
                raise UsageError(f"{name} is a setting of the solver {'lssvr' if has_tube else 'lp or svr'}")
        if self.input_kernel and not (isinstance(self.kernel, KERNEL_TYPES) and self.structure in (None, "composite")):
            raise UsageError("input_kernel needs the composite structure, and a full kernel for the outputs")
        if self.n_support == 0 and not self.linear:
            raise UsageError("a model needs support vectors or a linear part")
        if self.kernel == LEARNT_METRIC and not self._leaves_method_open:
            raise UsageError(
                "the learnt metric has its own solver, so it takes no solver, n_support, penalty or structure, and "
                "needs linear, scale and refine to be true"
            )
        return self

    @property
    def _leaves_method_open(self) -> bool:
        is_set = any(value is not None for value in (self.solver, self.n_support, self.penalty, self.structure))
        return self.linear and self.scale and self.refine is not False and not is_set

    @property
    def learns_metric(self) -> bool:
        """Whether learnt metrics are candidates. Otherwise the search tries a grid of fixed kernels."""
        return self.kernel in (None, LEARNT_METRIC) and self._leaves_method_open

    @property
    def may_be_linear(self) -> bool:
        """Whether the linear model is a candidate."""
        return self.n_support == 0 or (self.linear and not (self.kernel or self.solver or self.n_support))

    def horizon_for(self, inputs: int) -> int | None:
        """The length of the runs to judge. With no input a long run drifts out of phase, and the mean would win."""
        return self.horizon or (None if inputs else _AUTONOMOUS_HORIZON)

    def lags(self, inputs: int, others: int = 0, otherwise: Lags | None = None) -> Lags:
        """The lags that are set, with one list repeated for every input, and those of `otherwise` for the rest.

        After the inputs come so many other outputs, which have the lags of an output.
        """
        otherwise = otherwise or Lags((), ())
        u = (
            otherwise.u[:inputs]
            if self.u_lags is None
            else self.u_lags * inputs
            if len(self.u_lags) == 1
            else self.u_lags
        )
        if len(u) != inputs or (not inputs and any(self.u_lags or ())):
            raise UsageError(f"u_lags has lags for {len(self.u_lags or ())} inputs, but there are {inputs}")
        if self.y_lags is not None:
            return Lags(self.y_lags, (*u, *[self.y_lags] * others))
        return Lags(otherwise.y, (*u, *(tuple(lag for lag in own if lag) for own in otherwise.u[inputs:])))
