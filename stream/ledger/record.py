"""The record of an output folder: where its ledger is, and the settings that its granules were thinned with."""

import contextlib
import hashlib
import json
import secrets
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple, Self

from kernelcore.errors import DataError, UsageError
from stream.formats.publish import publishing
from stream.ledger.folder import GRANULES, RECORD, STATE, WINDOWS
from stream.settings import Settings
from stream.settings.products import ProductTables
from stream.windows.calendar import Calendar
from thinning.settings import DEFAULT_KEEP

FORMAT_VERSION = 3  # of everything in the state folder: this record, the ledger and the pieces
_LIMITS = ("input.max_observations", "input.max_unpacked_mb")
_SST_UNITS: dict[str | None, str | None] = {"dart": "C", "ioda": None}  # by default; in IODA they follow the input

# The settings that affect results, by dotted key. The values are JSON text, in which NaN equals itself.
Deciding = dict[str, str]


class Record(NamedTuple):
    """What `.tsvr/folder.json` holds."""

    ledger: str
    settings: Deciding
    products: dict[str, Deciding]  # in full, for each product that has a table, a profile or a group of its own
    tables: list[str]  # the products that have a table
    defaults: dict[str, Any]  # the folder's own, for settings whose default was another when it was made
    product_defaults: dict[str, dict[str, Any]]  # likewise, for the keys of [thinning] that a profile advises on

    @classmethod
    def read(cls, root: Path) -> Self | None:
        """The record of a folder, in today's format, or None if the folder is new."""
        stored: Any = None
        try:
            with contextlib.suppress(ValueError):
                stored = json.loads((root / RECORD).read_bytes())
        except FileNotFoundError:
            return None
        match stored:
            case {"format_version": int(version)} if version > FORMAT_VERSION:
                raise DataError(f"{root} was written by a newer tsvr (format {version}); upgrade to use it")
            case {"format_version": 1, "ledger": str(ledger), "settings": dict(settings)}:
                return cls._of_format_1(ledger, settings)
            case {"ledger": str(), **tables} if all(name in tables for name in cls._fields[1:]):
                return cls(*(stored[name] for name in cls._fields))
        raise DataError(f"{root / RECORD} is damaged; restore it, or name another output folder")

    @classmethod
    def _of_format_1(cls, ledger: str, settings: Deciding) -> Self:
        """With the defaults of the first release, so that a window never mixes values of two kinds."""
        # A background was used only when asked for, and rows that had none were then rejected.
        defaults: dict[str, Any] = {"input.require_background": True}
        if "thinning.background" not in settings:
            defaults = {"thinning.background": False}
            settings = settings | {"thinning.background": "false"}
        if settings.get("output.format") == '"ioda"' and "output.sst_units" not in settings:
            defaults["output.sst_units"] = "K"  # even where an IODA input had degrees Celsius
            settings = settings | {"output.sst_units": '"K"'}
        return cls(ledger, settings, {}, [], defaults, {"amv-bufr": {"values": "fitted"}})

    @classmethod
    def new(cls, root: Path, settings: Settings) -> Self:
        """The record for a folder that has none. A folder that holds output already is refused."""
        for name in (GRANULES, WINDOWS):
            if (root / name).is_dir() and any((root / name).iterdir()):
                raise UsageError(f"{root / name} holds files that no ledger accounts for; name another output folder")
        ledger = f"{STATE}/ledger.sqlite"
        if settings.feed.state_dir:
            # A name of its own lets folders share a state folder, and a folder that was deleted start afresh.
            ledger = str(Path(settings.feed.state_dir).resolve() / f"ledger-{secrets.token_hex(6)}.sqlite")
        return cls(ledger, {}, {}, [], {}, {}).with_settings(settings)

    def write(self, root: Path) -> None:
        """Store the record, unless that is what is stored."""
        text = json.dumps({"format_version": FORMAT_VERSION} | self._asdict(), indent=2) + "\n"
        if not (root / RECORD).exists() or (root / RECORD).read_bytes() != text.encode():
            with publishing(root / RECORD) as temporary:
                temporary.write_text(text)

    def complete(self, settings: Settings) -> Settings:
        """A run's settings, with the folder's own defaults where they leave a key at today's default."""
        for key, value in self.defaults.items():
            table_name, name = key.split(".")
            table = getattr(settings, table_name)
            if getattr(table, name) == type(table).model_fields[name].default:
                settings = settings.model_copy(update={table_name: table.model_copy(update={name: value})})
        return settings

    def complete_products(self, settings: Settings) -> Settings:
        """A run's settings, with the folder's own defaults for a product where they leave the choice to its profile."""
        for product, defaults in self.product_defaults.items():
            chosen = settings.for_product(product).thinning
            unset = {key: value for key, value in defaults.items() if getattr(chosen, key) is None}
            tables = settings.products.get(product, ProductTables())
            tables = tables.model_copy(update={"thinning": tables.thinning | unset})
            settings = settings.model_copy(update={"products": settings.products | {product: tables}})
        return settings

    def with_settings(self, settings: Settings) -> Self:
        """The record of the same folder, were it made with these settings."""
        grouped = (product for group in settings.windows.together for product in group)
        profiled = (profile.name.lower() for profile in settings.input.profiles)
        return self._replace(
            settings=_deciding(settings, ""),
            products={name: _deciding(settings, name) for name in sorted({*settings.products, *grouped, *profiled})},
            tables=sorted(settings.products),
        )

    def changes(self, later: Self, product: str) -> dict[str, tuple[str, str]]:
        """The old and the new value of each setting that a later record changes for a product."""
        old = self.products.get(product, self.settings)
        new = later.products.get(product, later.settings)
        keys = sorted(key for key in old | new if old.get(key) != new.get(key))
        return {key: (old.get(key, "unset"), new.get(key, "unset")) for key in keys}

    def allows(self, later: Self, product: str, key: str) -> bool:
        """Whether a setting may change although a product has granules: windows or its table may be added."""
        if key.startswith("windows."):
            return "windows.length" not in self.settings
        return product in later.tables and product not in self.tables and not key.startswith("feed.")


def circumstances(settings: Settings) -> str:
    """A digest of what, besides a file's content, can make it fail: settings, limits and the installed packages."""
    packages = sorted(path.name for path in Path(sysconfig.get_path("purelib")).glob("*.dist-info"))
    tables = settings.model_dump_json(include={"thinning", "input", "output", "products"})
    return hashlib.sha256(json.dumps([tables, settings.feed.timeout, packages]).encode()).hexdigest()


def _deciding(general: Settings, product: str) -> Deciding:
    """The settings that affect a product's results. Defaults are left out, so that a later release may add keys."""
    settings = general.for_product(product)
    tables = settings.model_dump(include={"thinning", "input", "output"}, exclude_defaults=True)
    values = {f"{table}.{key}": value for table, keys in tables.items() for key, value in keys.items()}
    if calendar := Calendar.of(settings.windows):
        values |= {f"windows.{key}": value for key, value in calendar._asdict().items()}
    profiles = zip(settings.input.profiles, values.get("input.profiles", ()), strict=True)
    values |= {
        "feed.chunk": settings.feed.chunk,
        "windows.together": settings.windows.group_of(product),
        "input.profiles": [keys for profile, keys in profiles if profile.name.lower() == product],
        "input.forecast": bool(settings.input.forecast),  # it may move, since each granule records the files it used
        "input.forecast_grid": bool(settings.input.forecast_grid),
    }
    same_as_unset = [
        ("thinning.keep", DEFAULT_KEEP),
        ("output.format", "cf"),
        ("output.sst_units", _SST_UNITS.get(settings.output.format, "K")),
        ("feed.chunk", None),
        ("windows.together", ()),
        ("input.profiles", []),
        ("input.forecast", False),
        ("input.forecast_grid", False),
    ]
    return {
        key: json.dumps(value, sort_keys=True)
        for key, value in values.items()
        if (key, value) not in same_as_unset and key not in _LIMITS
    }
