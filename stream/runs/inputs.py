"""Checking and listing what a run is given, and telling which of it is done."""

from pathlib import Path

from kernelcore.errors import DataError, UsageError
from stream.feeds.sources import Lister, Source
from stream.formats.stores import is_store
from stream.ledger import folder
from stream.runs.driver import Driver
from stream.settings import Settings


def open_lister(output: str | Path, settings: Settings) -> Lister:
    """Check what a run is asked to do, and give a lister that passes over its output and its forecast."""
    if "://" in str(output):
        raise UsageError(f"{output}: output goes to local folders only")
    if store := next(filter(is_store, (Path(output).resolve(), *Path(output).resolve().parents)), None):
        raise UsageError(f"{output} would be part of the Zarr store {store}; name another output folder")
    for group in filter(None, settings.windows.together):
        settings.for_products(group)
    if settings.feed.chunk and any(each.output.all_rows for each in settings.of_each_product()):
        raise UsageError("all_rows and chunk exclude each other, since a rejected row may have no time to cut by")
    return Lister(settings.feed, folder.own_folders(Path(output)), settings.forecast_places())


def list_archive(places: list[str], lister: Lister) -> list[Source]:
    """The granules of the places, place by place as they were named, and within each in the order of the paths."""
    sources: dict[str, Source] = {}
    for place in places:
        lister.refuse_own(place)
        if not (found := sorted(lister.list(place))):
            raise DataError(f"{place}: no granules there")
        sources |= {source.path: source for source in found}
    return list(sources.values())


def not_done(driver: Driver, sources: list[Source]) -> list[Source]:
    """The sources, in their order, that the ledger does not have as done."""
    with driver.ledger.transaction():
        return [source for source in sources if not driver.inputs.is_done(source)]
