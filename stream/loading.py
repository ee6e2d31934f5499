"""The first step of the pipeline: from an input and the settings of a run to a granule that is ready to be thinned."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from stream.all_rows import usable_rows
from stream.feeds.sources import Source, normalise
from stream.forecast import add_forecast, sample_forecast
from stream.formats.files import naming
from stream.readers.granule import open_granule
from stream.settings import Settings
from stream.settings.products import general_error_use, refuse_other_units
from stream.together import join
from stream.writers.assimilation import require_time_and_errors
from stream.writers.formats import check_writable, settle_format
from thinning.observations import DIMENSION

_SYSTEMS = {"ioda": "JEDI", "dart": "DART"}  # that read each format, and drop a row without an error


class Loaded(NamedTuple):
    """A granule in memory. The later steps take their settings from here, and not from the run."""

    observations: xr.Dataset
    settings: Settings  # with the tables of the granule's product laid over the general ones
    every_row: xr.Dataset | None = None  # with the rejected rows, if the output is to list them
    forecast_files: tuple[Source, ...] = ()  # those that gave the background
    forecast_is_late: bool = False


def load(
    source: str | Path, settings: Settings, *, forecast_files: Sequence[Source] | None = None, live: bool = False
) -> Loaded:
    """Read a granule of a run and give it its background.

    `forecast_files` and `live` are as for `stream.forecast.sample_forecast`.
    """
    rows = _read(source, settings)
    settings = settings.for_product(rows.attrs["product"])
    sampled = sample_forecast(rows, settings.input, forecast_files, live)
    loaded = _checked(sampled.observations, settings)
    return loaded._replace(forecast_files=sampled.files, forecast_is_late=sampled.is_late)


def load_for_file(sources: Sequence[str | Path], settings: Settings, target: Path) -> Loaded:
    """Read the inputs of one output file as one granule, and give them their background."""
    by_product: dict[str, list[xr.Dataset]] = {}
    sources = list({normalise(source): source for source in sources}.values())  # a file named twice counts once
    for source in sources:
        rows = _read(source, settings)
        by_product.setdefault(rows.attrs["product"], []).append(rows)
    uses = [use for inputs in by_product.values() for rows in inputs if (use := general_error_use(settings, rows))]
    for use in uses:
        refuse_other_units(uses[0], use)
    shared = settings.for_products(by_product)
    shared = shared.model_copy(update={"output": settle_format(target, shared.output)})
    if len(sources) > 1 and shared.output.format in _SYSTEMS:
        # Once they are joined, the errors of one input would hide that another has none.
        for rows in itertools.chain.from_iterable(by_product.values()):
            with naming(rows.attrs["source_file"]):
                usable = usable_rows(rows) if shared.output.all_rows else rows
                require_time_and_errors(usable, _SYSTEMS[shared.output.format])
    # The forecast need not cover each of a product's inputs, so those are joined first.
    products = [
        add_forecast(join(inputs) if len(sources) > 1 else inputs[0], settings.for_product(name).input)
        for name, inputs in by_product.items()
    ]
    rows = join(products) if len(products) > 1 else products[0]
    if len(sources) > 1 and shared.output.all_rows:
        # The output has a row for each row of the inputs, so their indices run on from one input to the next.
        rows = rows.assign_coords(source_index=(DIMENSION, np.arange(rows.sizes[DIMENSION])))
    return _checked(rows, shared)


def _read(source: str | Path, settings: Settings) -> xr.Dataset:
    with open_granule(source, settings) as granule:
        return granule.dataset(every_row=settings.for_product(granule.product).output.all_rows)


def _checked(rows: xr.Dataset, settings: Settings) -> Loaded:
    """Refuse now what the output format would refuse after the fits."""
    observations = usable_rows(rows) if settings.output.all_rows else rows
    check_writable(observations, settings.output)
    return Loaded(observations, settings, rows if settings.output.all_rows else None)
