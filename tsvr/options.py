"""The options that several commands share, each declared once with the setting that it changes.

    @with_settings(*THINNING, *INPUT, Flag("--window", "windows.length", str, "Length of a window."))
    def command(source: str, settings: "Settings") -> None: ...

gives the command those options, `--config` and `--set`, and calls it with the resulting `stream.Settings`.
"""

import functools
import inspect
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from kernelcore.errors import UsageError
from stream.formats.outputs import FORMATS

# Shown first in --help, beside the command's own options.
_COMMON = ("--keep", "--resolution", "--var", "--forecast", "--format", "--window", "--config")


class Flag(NamedTuple):
    """An option, the dotted key of the setting that it changes, and how `--help` shows it."""

    name: str
    key: str
    kind: Any
    help: str
    metavar: str | None = None
    panel: str | None = None

    @property
    def parameter(self) -> inspect.Parameter:
        panel = None if self.name in _COMMON else self.panel
        option = typer.Option(self.name, help=self.help, metavar=self.metavar, rich_help_panel=panel)
        return inspect.Parameter(
            "flag_" + self.key.replace(".", "_"),
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[self.kind | None, option],
        )


def _table(table: str, panel: str, *rows: tuple[str, str, Any, str | None, str]) -> tuple[Flag, ...]:
    return tuple(Flag(name, f"{table}.{key}", kind, text, metavar, panel) for name, key, kind, metavar, text in rows)


Words = list[str]

# fmt: off
THINNING = _table(
    "thinning", "Thinning",
    ("--keep", "keep", float, "FRACTION", "Fraction of the observations to keep; 0.1 by default."),
    ("--resolution", "resolution", float, "KM", "Mean spacing of the kept points, instead of --keep."),
    ("--tolerance", "tolerance", float, "T", "Largest error of the restored field, instead of --keep."),
    ("--method", "method", str, "NAME", "lssvr (the default), svr, superob, box, poisson, random or barnes."),
    ("--min-spacing", "min_spacing", float, "KM", "No two kept points are closer than this."),
    ("--max-gap", "max_gap", float, "KM", "No observation is farther than this from a kept point."),
    ("--values", "values", str, "fitted|raw", "Which values to write at the kept points."),
    ("--background/--no-background", "background", bool, None,
     "Keep what the background gets wrong; on by default wherever there is one."),
    ("--model-grid", "model_grid", float, "KM",
     "Keep only what a model with this grid step resolves; by default that of --forecast, and 0 for all."),
    ("--background-check", "background_check", float, "SIGMAS",
     "Reject larger departures unless the neighbours support them; 5 by default."),
    ("--no-background-check", "no_background_check", bool, None, "Turn the background check off."),
    ("--error-share", "error_share", float, "S", "Share of the error variance that neighbours share; 1 by default."),
    ("--spikes/--no-spikes", "spikes", bool, None, "Screen out wild values and clumps, unless the field is flat."),
    ("--outliers", "outliers", str, "both|below|above", "The side on which bad values lie, as below under cloud."),
    ("--choose-on", "choose_on", Words, "N,N",
     "The channels that decide which scenes are kept; by default those of --channel, or else all."),
    ("--grid-step", "grid_step", float, "KM", "Spacing of the input; by default from the product or the data."),
    ("--max-minutes-apart", "max_minutes_apart", float, "N", "Time span that may share a fit; 30 by default."),
    ("--layer", "layer_hpa", float, "HPA", "Depth of the pressure layers; 100 by default."),
)
INPUT = _table(
    "input", "Input",
    ("--product", "product", str, "NAME|FILE", "A built-in profile or your own; by default recognised from content."),
    ("--profiles", "profiles", Words, "DIR", "A folder of your own profiles, which are recognised by content."),
    ("--var", "variables", Words, "NAME", "A variable to thin; repeat for several. NAME[3] picks a level."),
    ("--forecast", "forecast", Words, "PATH", "Your forecast as the background: GRIB, netCDF or Zarr; repeatable."),
    ("--forecast-var", "forecast_variables", Words, "NAME=FIELD", "The forecast's field for a variable: sst=tos."),
    ("--forecast-grid", "forecast_grid", Words, "PATH", "The forecast's positions, where they are in another file."),
    ("--forecast-axes", "forecast_axes", str, "grid|earth", "How the forecast's vectors lie, where it does not say."),
    ("--forecast-model", "forecast_model", Words, "FILE", "The conventions of a model that is not built in."),
    ("--channel", "channels", Words, "N,N", "Channels to write, as in 1,5-14; all by default."),
    ("--wind", "wind", str, "SPEED,DIR", "Thin a wind given as speed and direction."),
    ("--wind-convention", "wind_convention", str, "from|towards", "What the direction means."),
    ("--group", "group", str, "NAME", "The group of the file that holds the variables."),
    ("--lat", "lat", str, "NAME", "The latitude variable."),
    ("--lon", "lon", str, "NAME", "The longitude variable."),
    ("--west-positive", "west_positive", bool, None, "Longitude grows westward."),
    ("--time", "time", Words, "NAME|TIME", "The time variables, or one time for all rows, or none."),
    ("--time-units", "time_units", str, "UNITS", "Such as 'seconds since 1990-01-01'."),
    ("--time-format", "time_format", str, "FORMAT", "Such as '%d/%m/%Y %H:%M'."),
    ("--pressure", "pressure", str, "NAME", "The pressure that sorts rows into layers, or none."),
    ("--pressure-units", "pressure_units", str, "Pa|hPa", "Its units, where the file does not say."),
    ("--vertical", "vertical", Words, "NAME", "The depth, height or other level that keeps rows apart, or none."),
    ("--category", "categories", Words, "NAME", "A column whose different values never share a fit."),
    ("--priority", "priority", str, "NAME", "A column whose larger values are preferred."),
    ("--reject", "reject", Words, "RULE", "Also reject rows, as in 'flag & 0x8000' or 'qi < 80'."),
    ("--screen/--no-screen", "screen", bool, None, "Apply the product's own quality rules; on by default."),
    ("--allow-missing-flags", "allow_missing_flags", bool, None, "Accept a file that lacks the product's flags."),
    ("--fill", "fill", Words, "NUMBER|WORD", "What stands for missing; none takes every value as measured."),
    ("--bounds", "bounds", str, "LOW,HIGH", "Reject values outside this range."),
    ("--bias", "bias", Words, "B|NAME", "Number or column to subtract; 0 turns the product's off."),
    ("--background-var", "background_variables", Words, "NAME", "The background of each variable."),
    ("--error", "error", Words, "E|NAME", "Observation error: a number or column, for all variables or each."),
    ("--inflate-error", "inflate_error", float, "FACTOR", "Multiply the observation error."),
    ("--carry", "carry", Words, "NAME", "A source column to pass through to the output."),
)
OUTPUT = _table(
    "output", "Output",
    ("--format", "format", str, "NAME", f"One of {', '.join(FORMATS)}; by default as the name implies."),
    ("--all-rows", "all_rows", bool, None, "Write every input row, with a kept flag and its reason."),
    ("--constant", "constants", Words, "NAME=VALUE", "Add a column, as in ObsType/windEastward=290."),
    ("--ioda-name", "ioda_names", Words, "NAME=IODA", "Rename a column in IODA output."),
    ("--sst-units", "sst_units", str, "K|C", "Units of sea surface temperature; by default K in IODA, C in DART."),
    ("--dart-type", "dart_types", Words, "NAME=TYPE", "The DART observation type of a variable."),
    ("--dart-copies/--no-dart-copies", "dart_copies", bool, None, "Keep the priors of an obs_seq; on by default."),
)
CLUSTER = _table(
    "cluster", "Workers",
    ("--workers", "workers", int, "N", "Number of workers; by default the cores that this process may use."),
    ("--scheduler", "scheduler", str, "ADDRESS", "Use a running Dask cluster."),
    ("--scheduler-file", "scheduler_file", Path, "FILE", "Use the Dask cluster that wrote this file."),
)
# fmt: on
ALL = (*THINNING, *INPUT, *OUTPUT, *CLUSTER)

_CONFIG = Flag("--config", "config", Path, "Settings in TOML, which flags override.", "FILE")
_SET = Flag("--set", "set", Words, "Any other setting, as in thinning.svr.C=50.", "TABLE.KEY=VALUE")
_PAIRS = ("input.forecast_variables", "output.constants", "output.ioda_names", "output.dart_types")


def with_settings(*flags: Flag) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's `settings` parameter by options.

    A command that has a parameter `settings_files` gets the settings and profile files that were named, so that it
    can refuse to overwrite them.
    """
    added = {flag.parameter.name: flag for flag in (*flags, _CONFIG, _SET)}
    # A flag given for one file is meant for that file's product. For a feed of many products it is a general setting.
    takes_a_feed = any(flag.key.startswith("feed.") for flag in flags)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command).parameters

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            from stream.settings.run import Settings, files_behind

            given = {flag.key: value for name, flag in added.items() if (value := arguments.pop(name)) is not None}
            config = given.pop("config", None)
            overrides = _overrides(given)
            arguments["settings"] = Settings.load(config, overrides, over_products=not takes_a_feed)
            if "settings_files" in own:
                arguments["settings_files"] = files_behind(config, overrides)
            command(**arguments)

        parameters = [parameter for name, parameter in own.items() if name not in ("settings", "settings_files")]
        parameters += [flag.parameter for flag in added.values()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _overrides(given: dict[str, Any]) -> dict[str, Any]:
    """The values of the flags that were given, by the dotted keys of their settings."""
    overrides = dict(map(_pair, given.pop("set", ())))
    if given.pop("thinning.no_background_check", False) and given.setdefault("thinning.background_check", 0):
        raise UsageError("give --background-check or --no-background-check, not both")
    for key, value in given.items():
        if key in _PAIRS:
            pairs = map(_pair if key == "output.constants" else _text_pair, value)
            overrides |= {f"{key}.{name}": item for name, item in pairs}
        else:
            overrides[key] = value
    return overrides


def _text_pair(text: str) -> tuple[str, Any]:
    """Split NAME=VALUE, where the value is a name, even if it looks like a number."""
    name, value = _pair(text)
    return name, str(value)


def _pair(text: str) -> tuple[str, Any]:
    """Split NAME=VALUE, where the value is TOML or else a bare word."""
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"{text!r} should be NAME=VALUE")
    try:
        return name.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name.strip(), value.strip()
