"""All the tables together."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator

from kernelcore.errors import UsageError
from stream.settings.cluster import ClusterSettings
from stream.settings.feed import FeedSettings
from stream.settings.input import InputSettings, is_profile_file
from stream.settings.output import OutputSettings
from stream.settings.toml import read_toml
from stream.settings.windows import WindowSettings
from thinning.settings import BUDGETS, Table
from thinning.settings import Settings as ThinningSettings

_BUDGETS = (*(f"thinning.{name}" for name in BUDGETS), "thinning.svr.epsilon")
_CLUSTERS = ("cluster.workers", "cluster.scheduler", "cluster.scheduler_file", "cluster.jobs")
# The keys of the file that an override takes the place of, besides its own.
_DISPLACED = (
    dict.fromkeys(_BUDGETS, _BUDGETS)
    | dict.fromkeys(_CLUSTERS, _CLUSTERS)
    | {"cluster.workers": (*_CLUSTERS, "cluster.tls")}
)


class Settings(Table):
    thinning: ThinningSettings = ThinningSettings()
    input: InputSettings = Field(default=InputSettings(), validate_default=True)
    output: OutputSettings = OutputSettings()
    windows: WindowSettings = WindowSettings()
    feed: FeedSettings = FeedSettings()
    cluster: ClusterSettings = ClusterSettings()

    @field_validator("input")
    @classmethod
    def _departures_need_a_background(cls, reading: InputSettings, info: ValidationInfo) -> InputSettings:
        needed = "thinning" in info.data and info.data["thinning"].background
        return reading.model_copy(update={"require_background": True}) if needed else reading

    @field_validator("output")
    @classmethod
    def _means_are_not_rows(cls, writing: OutputSettings, info: ValidationInfo) -> OutputSettings:
        if writing.all_rows and "thinning" in info.data and info.data["thinning"].method in ("superob", "barnes"):
            raise ValueError("all_rows marks the input rows that were kept, and superob and barnes keep none of them")
        return writing

    @classmethod
    def load(cls, path: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> Self:
        """The settings of a TOML file, changed by `overrides` such as `{"thinning.keep": 0.05}`.

        A budget among the overrides replaces the file's, whichever kind that is, and so does a choice of workers.
        """
        values = _read(Path(path)) if path else {}
        overrides = overrides or {}
        for key in overrides:
            for displaced in _DISPLACED.get(key, ()):
                table, name = _locate(values, displaced)
                table.pop(name, None)
        for key, value in overrides.items():
            table, name = _locate(values, key)
            table[name] = value
        return cls.checked(values)


def files_behind(path: Path | None, overrides: Mapping[str, Any]) -> list[Path]:
    """The settings file and the profile files that `Settings.load` is pointed to."""
    products = [_read(path)["input"].get("product") if path else None, overrides.get("input.product")]
    return [Path(file) for file in (path, *filter(is_profile_file, products)) if file]


def _read(path: Path) -> dict[str, Any]:
    """A profile is looked for beside the file that names it."""
    values = read_toml(path)
    reading, _ = _locate(values, "input.product")
    if is_profile_file(reading.get("product")):
        reading["product"] = path.parent / reading["product"]
    return values


def _locate(values: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """The table that holds a dotted key, made if need be, and the key's last part."""
    *tables, name = key.split(".")
    for table in tables:
        values = values.setdefault(table, {})
        if not isinstance(values, dict):
            raise UsageError(f"{table}: should be a table")
    return values, name
