"""The [input] table: which product a file is, and changes to its profile."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from kernelcore.errors import UsageError
from stream.formats.files import MAX_UNPACKED_MB
from stream.settings.durations import Seconds
from stream.settings.paths import Paths
from stream.settings.profile import Bounds, Commas, Convention, Layout, Names, NumberOrName, Profile
from stream.settings.toml import read_toml
from thinning.settings import Positive


def is_profile_file(product: object) -> bool:
    return isinstance(product, Path) or (isinstance(product, str) and ("/" in product or "." in product))


def load_profile(path: Path) -> Profile:
    values = read_toml(path)
    try:
        return Profile.checked({"name": path.stem} | values)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


class InputSettings(Layout):
    """How to read. `reject` and `carry` add to the profile; the other keys replace what it says."""

    # A file is loaded at once, so that the settings say all that decides the result and can travel to a worker.
    product: str | Profile | None = None
    variables: Names = ()
    channels: Annotated[tuple[int, ...], Commas] = ()
    wind: Annotated[tuple[str, str], Commas] | None = None
    wind_convention: Convention | None = None
    background_variables: Names = ()
    require_background: bool = False  # reject the rows for which the file has none
    forecast: Paths = ()
    forecast_variables: dict[str, str] = Field(default_factory=dict)  # the forecast's field for each variable
    forecast_margin: Seconds = Field(default=0.0, ge=0)  # rows this near a valid time take that time's field
    forecast_max_step: Seconds = Field(default=86_400.0, gt=0)  # the longest step that is interpolated across
    error: Annotated[tuple[NumberOrName, ...], Commas] = ()
    inflate_error: Positive = 1.0
    bias: Annotated[tuple[NumberOrName, ...], Commas] = ()
    bounds: Bounds | None = None
    screen: bool = True
    allow_missing_flags: bool = False
    max_observations: int = Field(default=100_000_000, ge=1)
    max_unpacked_mb: int = Field(default=MAX_UNPACKED_MB, ge=1)

    @field_validator("product", mode="before")
    @classmethod
    def _load_file(cls, product: Any) -> Any:
        return load_profile(Path(product)) if is_profile_file(product) else product

    @field_validator("error")
    @classmethod
    def _positive(cls, errors: tuple[float | str, ...]) -> tuple[float | str, ...]:
        if any(isinstance(error, float) and error <= 0 for error in errors):
            raise ValueError("an error must be greater than 0")
        return errors
