"""Everything that decides the result of a thinning."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from kernelcore.errors import UsageError
from kernelcore.kernels.names import KernelName
from kernelcore.validation import explain
from thinning.channel_numbers import ChannelNumbers
from thinning.method_table import METHODS, Method

Positive = Annotated[float, Field(gt=0)]
Kilometres = Annotated[float, Field(ge=0.001, le=20_000)]
BUDGETS = ("keep", "resolution", "tolerance")
DEFAULT_KEEP = 0.1


class Table(BaseModel):
    """A frozen table of settings in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Build the table, reporting what is wrong as a one-line `UsageError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UsageError(explain(error)) from None


class SvrSettings(Table):
    """The published epsilon-SVR. `C`, `epsilon` and `prune` are in the units of the values.

    >>> Settings(method="svr", svr=SvrSettings(kernel="matern32", epsilon=0.5)).svr.epsilon
    0.5
    """

    kernel: KernelName = "gaussian"
    sigma: Positive = 1.0  # the kernel's length, in units of `unit`
    unit: Kilometres | None = None  # the unit of position; by default six grid steps
    degree: int = Field(default=3, ge=1, le=10)
    offset: float = 1.0
    C: Positive | None = None  # by default 100 standard deviations of the values
    epsilon: float | None = Field(default=None, ge=0)  # by default searched to meet the budget
    prune: float = Field(default=0.0, ge=0)  # support vectors whose weights are all smaller are dropped
    max_iterations: int = Field(default=20_000, ge=1, le=10_000_000)


class Settings(Table):
    """How to thin. None means: take it from the product, or else from the data.

    At most one of `keep` (a share), `resolution` (km) and `tolerance` (in the units of the values) sets the budget.
    The manual's page on settings describes every field.

    >>> Settings(keep=0.05).replacing(resolution=100).keep is None
    True
    """

    method: str = "lssvr"
    keep: float | None = Field(default=None, gt=0, le=1)
    resolution: Kilometres | None = None
    tolerance: Positive | None = None
    min_spacing: float | None = Field(default=None, ge=0, le=20_000)
    max_gap: Kilometres | None = None
    values: Literal["fitted", "raw"] | None = None
    background: bool | None = None
    model_grid: float | None = Field(default=None, ge=0, le=20_000)
    background_check: float | None = Field(default=None, ge=0)
    error_share: float = Field(default=1.0, ge=0, le=1)
    spikes: bool | None = None
    outliers: Literal["both", "below", "above"] | None = None
    choose_on: ChannelNumbers = ()  # the channels that decide which scenes are kept; by default all
    grid_step: Kilometres | None = None
    max_minutes_apart: Positive = 30.0
    layer_hpa: Positive = 100.0
    layer_percent: float = Field(default=2.0, ge=0.001)
    cell_size: int | None = Field(default=None, ge=8, le=512)
    seeding: Literal["even", "every-kth"] = "even"
    random_seed: int = Field(default=0, ge=0)
    svr: SvrSettings = SvrSettings()

    @property
    def traits(self) -> Method:
        """What the chosen method can do."""
        return METHODS[self.method]

    @property
    def is_forecast_aware(self) -> bool:
        """Whether the background and the spike screen are used unless they are turned off."""
        return self.traits.forecast_aware and not self.tolerance  # a tolerance is a promise about the whole field

    @property
    def wants_background(self) -> bool:
        """Whether departures are fitted wherever the input has a background."""
        return self.is_forecast_aware if self.background is None else self.background

    def emits_raw(self, attributes: Mapping[Any, Any]) -> bool:
        """Whether the measured values are written, given the attributes in which a product may advise that."""
        return (self.values or attributes.get("default_values")) == "raw" and not self.traits.averages

    def model_grid_km(self, attributes: Mapping[Any, Any]) -> float:
        """The grid step of the user's model, or 0. By default, that of the forecast whose departures are fitted."""
        if self.model_grid is not None:
            return self.model_grid
        is_fitted = self.is_forecast_aware and self.wants_background and not self.emits_raw(attributes)
        return float(attributes.get("forecast_grid_km", 0)) if is_fitted else 0.0

    def outlier_side(self, attributes: Mapping[Any, Any]) -> str:
        """The side on which bad values lie, given the attributes in which a product may advise one."""
        return self.outliers or attributes.get("outliers", "both")

    @field_validator("method")
    @classmethod
    def _is_in_the_table(cls, method: str) -> str:
        if method not in METHODS:
            raise ValueError(f"should be one of {', '.join(METHODS)}")
        return method

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        budgets = [name for name in BUDGETS if getattr(self, name) is not None]
        if self.traits.has_tube and self.svr.epsilon is not None:
            budgets.append("svr.epsilon")
        if len(budgets) > 1:
            raise ValueError(f"{' and '.join(budgets)} each set the budget; give only one")
        if self.tolerance is not None and not self.traits.holds_limits:
            raise ValueError(f"method {self.method} cannot hold a tolerance; use lssvr, or give keep or resolution")
        if self.tolerance is not None and (self.min_spacing or self.spikes):
            raise ValueError("a tolerance may need every observation, so it excludes min_spacing and the spike screen")
        if not self.traits.holds_limits and (self.min_spacing or self.max_gap):
            raise ValueError(f"method {self.method} cannot hold min_spacing or max_gap; use lssvr")
        if (self.model_grid or self.background_check) and not self.is_forecast_aware:
            raise ValueError("model_grid and background_check need the method lssvr, and no tolerance")
        if self.background_check and self.background is False:
            raise ValueError("background_check needs the background")
        if self.values == "raw" and self.traits.averages:
            raise ValueError(f"method {self.method} gives means, which have no raw value; use box or lssvr")
        if self.min_spacing and self.max_gap and self.min_spacing > self.max_gap:
            raise ValueError("min_spacing cannot exceed max_gap")
        return self

    def replacing(self, **changes: Any) -> Self:
        """A copy with some settings changed. A new budget replaces the old one."""
        values = self.model_dump()
        if any(changes.get(name) is not None for name in BUDGETS):
            values |= dict.fromkeys(BUDGETS)
            values["svr"]["epsilon"] = None
        return self.checked(values | changes)
