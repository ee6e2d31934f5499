"""All the tables together."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from kernelcore.errors import UsageError
from stream.settings.cluster import ClusterSettings
from stream.settings.feed import FeedSettings
from stream.settings.input import InputSettings, is_profile_file
from stream.settings.output import OutputSettings
from stream.settings.overrides import given_keys, leaves, make_way, override, table_at
from stream.settings.products import ProductTables
from stream.settings.profile import Profile
from stream.settings.toml import read_toml
from stream.settings.windows import WindowSettings
from thinning.settings import Settings as ThinningSettings
from thinning.settings import Table

_PATH_KEYS = ("profiles", "forecast", "forecast_grid", "forecast_model")  # of [input]
_BUILT_IN_PROFILES = Path(__file__).parents[1] / "profiles"
_PRODUCTS_WITHOUT_PROFILE = ("generic", "synthetic")


class Settings(Table):
    """The settings of a whole run, with one attribute for each table of the TOML file.

    >>> settings = Settings(thinning={"keep": 0.05}, products={"ghrsst": {"thinning": {"resolution": 25}}})
    >>> settings.for_product("ascat").thinning.keep
    0.05
    >>> settings.for_product("ghrsst").thinning.resolution
    25.0
    """

    thinning: ThinningSettings = ThinningSettings()
    input: InputSettings = InputSettings()
    output: OutputSettings = OutputSettings()
    windows: WindowSettings = WindowSettings()
    feed: FeedSettings = FeedSettings()
    cluster: ClusterSettings = ClusterSettings()
    products: dict[str, ProductTables] = Field(default_factory=dict)

    @field_validator("output")
    @classmethod
    def _means_are_not_rows(cls, writing: OutputSettings, info: ValidationInfo) -> OutputSettings:
        if writing.all_rows and "thinning" in info.data and info.data["thinning"].traits.averages:
            raise ValueError("all_rows marks the input rows that were kept, and superob and barnes keep none of them")
        return writing

    @field_validator("products")
    @classmethod
    def _ignore_case(cls, products: dict[str, ProductTables]) -> dict[str, ProductTables]:
        return _in_lower_case(products)

    @model_validator(mode="after")
    def _check_products(self) -> Self:
        for name, tables in self.products.items():
            try:
                reading = self.for_product(name).input
            except UsageError as error:
                raise ValueError(f"products.{name}.{error}") from None
            if name not in (known := _product_names(reading)):
                raise ValueError(f"products.{name}: no such product; the products are {', '.join(known)}")
            # Profile files are loaded once, here, so that they travel with the settings.
            self.products[name] = tables.model_copy(
                update={"input": {key: getattr(reading, key) for key in tables.input}}
            )
        for name in itertools.chain(*self.windows.together):
            if name not in (known := _product_names(self.for_product(name).input)):
                raise ValueError(f"windows.together: no such product {name}; the products are {', '.join(known)}")
        return self

    @classmethod
    def load(
        cls, path: str | Path | None = None, overrides: Mapping[str, Any] | None = None, *, over_products: bool = False
    ) -> Self:
        """The settings of a TOML file, changed by `overrides` such as `{"thinning.keep": 0.05}`.

        A budget among the overrides replaces the file's, whichever kind that is, and so does a choice of workers.
        An override of a general table leaves the products' own tables as they are, unless `over_products` is true.
        """
        values = _read(Path(path)) if path else {}
        overrides = {_with_product_in_lower_case(key): value for key, value in (overrides or {}).items()}
        for tables in _product_tables(values) if over_products else ():
            make_way(tables, overrides)
        return cls.checked(override(values, overrides))

    def for_product(self, name: str | None) -> Self:
        """The settings for one product: its own tables laid over the general ones.

        The name of a dataset's product is its attribute `product`.
        """
        general = self.model_copy(update={"products": {}})
        if (tables := self.products.get(str(name).lower())) is None:
            return general
        return self.checked(override(given_keys(general), dict(leaves(dict(tables)))))

    def of_each_product(self) -> list[Self]:
        """The general settings, and then those of each product that has tables of its own."""
        return [self.for_product(name) for name in ("", *self.products)]

    def forecast_places(self) -> list[str]:
        """The files, folders, globs and URLs in which any product looks for its forecast."""
        return sorted(
            {place for each in self.of_each_product() for place in (*each.input.forecast, *each.input.forecast_grid)}
        )

    def for_products(self, names: Iterable[str | None]) -> Self:
        """The settings for a file that several products share. They must agree on how to thin and write.

        In a format that is a list of records they need agree only on that format.
        """
        first, *others = dict.fromkeys(names)
        shared = self.for_product(first)
        for other in others:
            if shared.output.traits.copies and self.for_product(other).output.format == shared.output.format:
                continue
            for table in ("thinning", "output"):
                if getattr(self.for_product(other), table) != getattr(shared, table):
                    raise UsageError(
                        f"{first} and {other} share one file, so [products.{first}.{table}] and "
                        f"[products.{other}.{table}] must say the same"
                    )
        return shared


def files_behind(path: Path | None, overrides: Mapping[str, Any]) -> list[Path]:
    """The settings file, and the profiles and forecasts that `Settings.load` is pointed to."""
    files = [path] if path else []
    for values in (_read(path) if path else {}, override({}, overrides)):
        for reading in _input_tables(values):
            files += [Path(reading["product"])] if is_profile_file(reading.get("product")) else []
            for place in (place for key in _PATH_KEYS for place in _as_list(reading.get(key, ()))):
                files += _local_files(os.path.expanduser(place)) if isinstance(place, str | Path) else []  # noqa: PTH111
    return files


def _local_files(place: str) -> list[Path]:
    """The files that a file, a folder or a glob stands for."""
    place = place.removeprefix("file://")
    named = [Path(path) for path in (place, *glob.glob(place, recursive=True))]  # noqa: PTH207 - may be absolute
    return [file for path in dict.fromkeys(named) for file in (path, *(path.rglob("*") if os.path.isdir(path) else ()))]  # noqa: PTH112


def _product_names(reading: InputSettings) -> list[str]:
    """The names under which a file can be read with these settings."""
    own = [each.name for each in (reading.product, *reading.profiles) if isinstance(each, Profile)]
    built_in = [path.stem for path in _BUILT_IN_PROFILES.glob("*.toml")]
    return sorted({name.lower() for name in (*own, *built_in, *_PRODUCTS_WITHOUT_PROFILE)})


def _read(path: Path) -> dict[str, Any]:
    """The tables of a settings file. Profiles and forecasts are looked for beside it."""

    def beside(place: Any) -> Any:
        is_local = isinstance(place, str) and "://" not in place
        return str(path.parent / os.path.expanduser(place)) if is_local else place  # noqa: PTH111 - raises nothing

    values = read_toml(path)
    values["products"] = _in_lower_case(table_at(values, ["products"]))
    for reading in _input_tables(values):
        if is_profile_file(reading.get("product")):
            reading["product"] = path.parent / reading["product"]
        for key in reading.keys() & _PATH_KEYS:
            reading[key] = [beside(place) for place in _as_list(reading[key])]
    return values


def _in_lower_case(products: dict[str, Any]) -> dict[str, Any]:
    lowered = {name.lower(): tables for name, tables in products.items()}
    if len(lowered) < len(products):
        raise UsageError("products: two names differ only in their case")
    return lowered


def _with_product_in_lower_case(key: str) -> str:
    return re.sub(r"^products\.[^.]+", lambda start: start[0].lower(), key)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _product_tables(values: dict[str, Any]) -> list[dict[str, Any]]:
    return [table_at(values, ["products", name]) for name in table_at(values, ["products"])]


def _input_tables(values: dict[str, Any]) -> list[dict[str, Any]]:
    """The general [input] table and each product's."""
    return [table_at(tables, ["input"]) for tables in (values, *_product_tables(values))]
