"""The first step of the pipeline: from an input and the settings of a run to a granule that is ready to be thinned."""

import functools
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from stream.all_rows import usable_rows
from stream.feeds.sources import Source, normalise
from stream.forecast import sample_forecast
from stream.formats.files import naming
from stream.images import Pooling, is_too_coarse, read_pooled
from stream.originals import Originals, with_records
from stream.parallel.threads import local_cores
from stream.readers.containers.container import Container
from stream.readers.dataset.departures import add_forecast, departure_rules, reject_departures, variables_tested
from stream.readers.granule import granules_in, only_one, open_granule, open_input
from stream.readers.recipe.channels import channels_held
from stream.readers.recipe.products import choose_product
from stream.settings import Settings
from stream.settings.input import InputSettings
from stream.settings.products import general_error_use, refuse_other_units
from stream.together import join, kind_of
from stream.writers.assimilation import require_time_and_errors
from stream.writers.formats import check_writable, settle_format
from thinning.channel_numbers import some_of
from thinning.companions import BACKGROUND
from thinning.observations import DECIDING, DIMENSION, value_names, without_deciding


class Loaded(NamedTuple):
    """A granule in memory. The later steps take their settings from here, and not from the run."""

    observations: xr.Dataset
    settings: Settings  # with the tables of the granule's product laid over the general ones
    every_row: xr.Dataset | None = None  # with the rejected rows, if the output is to list them
    forecast_files: tuple[Source, ...] = ()  # those that gave the background
    forecast_is_late: bool = False
    others: tuple["Loaded", ...] = ()  # other kinds of observation, which are thinned apart and go to the same file
    originals: Originals = {}  # noqa: RUF012 - never changed

    @property
    def parts(self) -> tuple["Loaded", ...]:
        """Each kind of observation that the granule holds. Most hold one."""
        return (self, *self.others)


class _Input(NamedTuple):
    """One kind of observation, as it was read, with the settings of its product."""

    rows: xr.Dataset
    settings: Settings


def load(
    source: str | Path,
    settings: Settings,
    *,
    forecast_files: Sequence[Source] | None = None,
    live: bool = False,
    cores: int = 1,
) -> Loaded:
    """Read a granule of a run and give it its background.

    `forecast_files` and `live` are as for `stream.forecast.sample_forecast`. A large image is read on `cores`.
    """
    load_as = functools.partial(_load, source, settings, forecast_files, live)
    return _pooled_to_suit_the_forecast(load_as, Pooling(cores))


def load_for_file(sources: Sequence[str | Path], settings: Settings, target: Path) -> Loaded:
    """Read the inputs of one output file as one granule, and give them their background."""
    sources = list({normalise(source): source for source in sources}.values())  # a file named twice counts once
    load_as = functools.partial(_load_for_file, sources, settings, target)
    return _pooled_to_suit_the_forecast(load_as, Pooling(local_cores(settings.cluster)))


def _pooled_to_suit_the_forecast(load_as: Callable[[Pooling], Loaded], pooling: Pooling) -> Loaded:
    """A forecast's grid is known only once it has given a background. If it is finer than the pools, begin again."""
    granule = load_as(pooling)
    if not is_too_coarse(granule.observations, granule.settings):
        return granule
    grid = granule.observations.attrs["forecast_grid_km"]
    del granule
    return load_as(pooling._replace(forecast_grid=grid))


def _load(
    source: str | Path, settings: Settings, forecast_files: Sequence[Source] | None, live: bool, pooling: Pooling
) -> Loaded:
    inputs, originals = _read(source, settings.for_product, settings, pooling, is_alone=False)
    inputs = _with_own_names(inputs)
    sampled = [sample_forecast(rows, own.input, forecast_files, live) for rows, own in inputs]
    parts = []
    for each, (_, own) in zip(sampled, inputs, strict=True):
        # A daemon goes on without a forecast that is late or at fault, and its rows then merely lack a background.
        goes_without = bool(own.input.forecast) and not each.files and (live or forecast_files is not None)
        rows = reject_departures(each.observations, own.input.reject, needs_background=not goes_without)
        parts.append(_checked(rows, own))
    first, *others = parts
    return first._replace(
        forecast_files=tuple(dict.fromkeys(file for each in sampled for file in each.files)),
        forecast_is_late=any(each.is_late for each in sampled),
        others=tuple(others),
        originals=originals,
    )


def _load_for_file(sources: Sequence[str | Path], settings: Settings, target: Path, pooling: Pooling) -> Loaded:
    def for_product(name: str) -> Settings:
        own = settings.for_product(name)
        return own.model_copy(update={"output": settle_format(target, own.output)})

    is_alone = len(sources) == 1
    read = [_read(each, for_product, settings, pooling if is_alone else None, is_alone=is_alone) for each in sources]
    inputs = _with_own_names([each for inputs, _ in read for each in inputs])
    uses = [use for rows, _ in inputs if (use := general_error_use(settings, rows))]
    for use in uses:
        refuse_other_units(uses[0], use)
    formats = {own.output.format for _, own in inputs}
    if len(formats) == 1 and inputs[0].settings.output.traits.copies:
        kinds = _grouped(inputs, lambda rows, own: (kind_of(rows), own.model_dump_json(include={"thinning", "output"})))
    else:
        settings.for_products(rows.attrs["product"] for rows, _ in inputs)
        kinds = [inputs]
    first, *others = (_joined(alike, are_several=len(sources) > 1) for alike in kinds)
    originals = {key: original for _, originals in read for key, original in originals.items()}
    return first._replace(others=tuple(others), originals=originals)


def _read(
    source: str | Path,
    for_product: Callable[[str], Settings],
    settings: Settings,
    pooling: Pooling | None,
    *,
    is_alone: bool,
) -> tuple[list[_Input], Originals]:
    """Each kind of observation in an input, and the input itself if the output is to copy its records."""
    with open_input(source, settings) as container:
        reading = _without_idle_channels(container, settings, for_product) if container.kind == "bufr" else settings
        granules = granules_in(container, reading, source, strict=is_alone)
        own = for_product(granules[0].product)
        is_copied = own.output.traits.copies == container.kind
        granules = granules if is_copied else [only_one(granules)]
        if pooling and (pooled := read_pooled(granules[0], own, pooling)) is not None:
            return [_Input(pooled, own)], {}
        kinds = [granule.dataset(every_row=own.output.all_rows) for granule in granules]
        tables = [granule.columns.container for granule in granules]
        original = container.original(tables) if is_copied else None
    kinds = [_with_deciding_channels(rows, source, own) for rows in kinds]
    if original is None:
        return [_Input(rows, own) for rows in kinds], {}
    key = original.key()
    tied = (
        with_records(rows, key, table.records(rows["source_index"].values))
        for rows, table in zip(kinds, tables, strict=True)
    )
    return [_Input(rows, own) for rows in tied], {key: original}


def _without_idle_channels(
    container: Container, settings: Settings, for_product: Callable[[str], Settings]
) -> Settings | InputSettings:
    """BUFR output copies every channel from the input, so of a spectrum only those that decide have to be read."""
    profile, reading = choose_product(container, settings)
    own = for_product(profile.name)
    goes_by_channel = max(map(len, (reading.error, reading.bias))) > 1 or reading.background_variables
    is_as_given = reading.channels or reading.variables or goes_by_channel or own.thinning.tolerance
    if own.output.traits.copies != container.kind or is_as_given or len(profile.variables) != 1:
        return settings
    held = channels_held(next(iter(profile.variables.values())), container)
    return reading.replacing(channels=sorted({*some_of(held), *own.thinning.choose_on}))


def _with_deciding_channels(rows: xr.Dataset, source: str | Path, settings: Settings) -> xr.Dataset:
    """Add, as coordinates, the channels that `choose_on` names and `channels` leaves out."""
    unwritten = sorted(set(settings.thinning.choose_on) - set(settings.input.channels))
    if not (unwritten and settings.input.channels):
        return rows
    # These settings have an entry for each channel that is written.
    reading = settings.input.replacing(channels=unwritten, error=(), bias=(), background_variables=(), forecast=())
    with open_granule(source, reading) as granule:
        others = granule.dataset(every_row=True)
    rules = [rule for rule in departure_rules(others, reading.reject) if variables_tested(others, rule)]
    others = reject_departures(others, rules, needs_background=False)
    are_rejected, index = others["reason"].values != 0, rows["source_index"].values
    names = [each for name in value_names(others) for each in (name, BACKGROUND.of(name)) if each in others]
    columns = {name: np.where(are_rejected, np.nan, others.variables[name].values)[index] for name in names}
    return rows.assign_coords({DECIDING + name: (DIMENSION, column) for name, column in columns.items()})


def _with_own_names(inputs: list[_Input]) -> list[_Input]:
    """Settings that name a variable, such as --dart-type, apply only to the inputs that have it, if any has."""
    everyones = {name for rows, _ in inputs for name in value_names(rows)}

    def narrowed(rows: xr.Dataset, settings: Settings) -> _Input:
        foreign = everyones - set(value_names(rows))
        for table, key in (("input", "forecast_variables"), ("output", "dart_types")):
            keys = getattr(settings, table)
            own = {name: value for name, value in getattr(keys, key).items() if name not in foreign}
            settings = settings.model_copy(update={table: keys.model_copy(update={key: own})})
        for_others = {
            rule
            for rule in departure_rules(rows, settings.input.reject)
            if not variables_tested(rows, rule) and any(variables_tested(other, rule) for other, _ in inputs)
        }
        rules = tuple(rule for rule in settings.input.reject if rule not in for_others)
        return _Input(rows, settings.model_copy(update={"input": settings.input.model_copy(update={"reject": rules})}))

    return [narrowed(*each) for each in inputs]


def _grouped(inputs: list[_Input], key: Callable[[xr.Dataset, Settings], Hashable]) -> list[list[_Input]]:
    groups: dict[Hashable, list[_Input]] = {}
    for each in inputs:
        groups.setdefault(key(*each), []).append(each)
    return list(groups.values())


def _joined(inputs: list[_Input], *, are_several: bool) -> Loaded:
    """Inputs of one kind as one dataset with its background. With `are_several`, each row says where it came from."""
    output = inputs[0].settings.output
    if are_several and output.traits.system:
        # Once they are joined, the errors of one input would hide that another has none.
        for rows, _ in inputs:
            with naming(rows.attrs["source_file"]):
                require_time_and_errors(usable_rows(rows) if output.all_rows else rows, output.traits.system)
    # The forecast need not cover each of a product's inputs, so those are joined first.
    products = [
        add_forecast(join([rows for rows, _ in alike]) if are_several else alike[0].rows, alike[0].settings.input)
        for alike in _grouped(inputs, lambda rows, _: rows.attrs["product"])
    ]
    rows = join(products) if len(products) > 1 else products[0]
    if are_several and output.all_rows:
        # The output has a row for each row of the inputs, so their indices run on from one input to the next.
        rows = rows.assign_coords(source_index=(DIMENSION, np.arange(rows.sizes[DIMENSION])))
    return _checked(rows, inputs[0].settings)


def _checked(rows: xr.Dataset, settings: Settings) -> Loaded:
    """Refuse now what the output format would refuse after the fits."""
    observations = usable_rows(rows) if settings.output.all_rows else rows
    check_writable(observations, settings.output)
    return Loaded(observations, settings, without_deciding(rows) if settings.output.all_rows else None)
