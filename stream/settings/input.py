"""The [input] table: which product a file is, and changes to its profile."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from kernelcore.errors import UsageError
from stream.formats.files import MAX_UNPACKED_MB
from stream.settings.durations import Seconds
from stream.settings.forecast_model import ForecastModel, load_model
from stream.settings.paths import Paths
from stream.settings.profile import Bounds, Commas, Convention, Layout, Names, NumberOrName, Profile
from stream.settings.toml import read_toml
from thinning.channel_numbers import ChannelNumbers
from thinning.settings import Positive


def is_profile_file(product: object) -> bool:
    """Whether a value of `product` is a path, and not the name of a profile."""
    return isinstance(product, Path) or (isinstance(product, str) and ("/" in product or "." in product))


def load_profile(path: Path) -> Profile:
    """Read a profile, whose name is by default the file's."""
    values = read_toml(path)
    try:
        return Profile.checked({"name": path.stem} | values)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def load_profiles(folder: Path) -> list[Profile]:
    """Read the profiles of a folder, each of which must say how its files are recognised."""
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder of profiles")
    paths = sorted(path for path in folder.glob("*.toml") if not path.name.startswith("."))
    if not paths:
        raise UsageError(f"{folder}: holds no profile; their names end in .toml")
    profiles = list(map(load_profile, paths))
    for path, profile in zip(paths, profiles, strict=True):
        if not (profile.match.attributes or profile.match.variables or profile.match.any_of):
            raise UsageError(f"{path}: would match every file; give its [match] table attributes or variables")
    return profiles


class InputSettings(Layout):
    """How to read. `reject`, `carry` and `fill` add to the profile; the other keys replace what it says.

    >>> InputSettings(variables="sst", reject="qc > 2").replacing(error=0.5).error
    (0.5,)
    """

    # Files are loaded at once, so that the settings say all that decides the result and can travel to a worker.
    product: str | Profile | None = None
    profiles: tuple[Profile, ...] = ()  # given as folders; recognised by content, ahead of the built-in ones
    variables: Names = ()
    channels: ChannelNumbers = ()
    wind: Annotated[tuple[str, str], Commas] | None = None
    wind_convention: Convention | None = None
    background_variables: Names = ()
    require_background: bool = False  # reject the rows for which the file has none
    forecast: Paths = ()
    forecast_variables: dict[str, str] = Field(default_factory=dict)  # the forecast's field for each variable
    forecast_grid: Paths = ()  # the files that have the forecast's positions, where its own do not
    forecast_axes: Literal["grid", "earth"] | None = None  # along which its vectors lie, where its files do not say
    forecast_model: tuple[ForecastModel, ...] = ()  # given as files; the conventions of a model that is not built in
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

    def replacing(self, **changes: Any) -> Self:
        """A copy with some keys changed."""
        return self.checked(dict(self) | changes) if changes else self

    @field_validator("profiles", mode="before")
    @classmethod
    def _load_folders(cls, given: Any) -> Any:
        profiles: list[Any] = []
        for each in given if isinstance(given, list | tuple) else [given]:
            profiles += load_profiles(Path(each)) if isinstance(each, str | Path) else [each]
        return profiles

    @field_validator("forecast_model", mode="before")
    @classmethod
    def _load_models(cls, given: Any) -> Any:
        models = given if isinstance(given, list | tuple) else [given]
        return [load_model(Path(each)) if isinstance(each, str | Path) else each for each in models]

    @field_validator("profiles")
    @classmethod
    def _refuse_a_name_twice(cls, profiles: tuple[Profile, ...]) -> tuple[Profile, ...]:
        by_name: dict[str, Profile] = {}
        for profile in profiles:
            if by_name.setdefault(profile.name.lower(), profile) != profile:
                raise ValueError(f"two profiles are named {profile.name}")
        return tuple(by_name.values())

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.forecast and self.require_background:
            raise ValueError("require_background is about the input's own background, which a forecast replaces")
        return self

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
