"""Finding the granules of a folder that today's forecast would give another background, without opening them."""

import bisect
import collections
import contextlib
import math
from collections.abc import Iterable
from typing import NamedTuple

from kernelcore.errors import DataError
from stream.feeds.sources import Source
from stream.formats.urls import is_url
from stream.ledger.books.granules import ForecastUse
from stream.parallel.children import Children
from stream.settings import Settings
from stream.settings.input import InputSettings


class _Offer(NamedTuple):
    """A quantity that a forecast file has for one time. Times are seconds since 1970."""

    valid: float  # infinite if the file states no time
    quantity: str
    run: float
    file: tuple[str, ...]  # as `_identity` gives it


def with_another_forecast(uses: list[ForecastUse], settings: Settings) -> list[ForecastUse]:
    """The granules for whose times the forecast now has something that would win over what they were thinned with."""
    if not uses:
        return []
    forecasts = {}
    # In a child, since a damaged forecast can crash the library that reads it.
    with contextlib.closing(Children(warm_up=lambda child: None)) as children, children.borrow() as child:
        for product in {use.product for use in uses}:
            reading = settings.for_product(product).input
            offers = child.call(f"{__name__}:list_offers", reading, timeout=settings.feed.timeout)
            forecasts[product] = _Forecast(offers, reading)
    return [use for use in uses if forecasts[use.product].would_change(use)]


def list_offers(settings: InputSettings) -> set[_Offer]:
    """What the files of a forecast hold. Those that cannot be read hold nothing."""
    import numpy as np

    from stream.forecast.catalogue import entry_reader, list_forecast

    def seconds(times: np.ndarray) -> list[float]:
        return np.where(np.isnat(times), np.inf, times.astype("datetime64[s]").astype(np.int64)).tolist()

    offers = set()
    for file in list_forecast(settings.forecast, missing_ok=True):
        with contextlib.suppress(DataError, OSError):
            for entry in entry_reader(settings)(file):
                for valid, run in zip(seconds(entry.valid_times), seconds(entry.run_times), strict=True):
                    offers.add(_Offer(valid, entry.standard_name or entry.name, run, _identity(file)))
    return offers


class _Forecast:
    """The offers of one product's forecast, by their valid time."""

    def __init__(self, offers: Iterable[_Offer], settings: InputSettings) -> None:
        self._margin = settings.forecast_margin
        self._max_step = settings.forecast_max_step
        self._by_time: dict[float, list[_Offer]] = collections.defaultdict(list)
        for offer in offers:
            self._by_time[offer.valid].append(offer)
        self._timeless = self._by_time.pop(math.inf, [])
        self._times = sorted(self._by_time)

    def would_change(self, use: ForecastUse) -> bool:
        """Whether a file that the granule did not use has a later run, or a time that those it used do not have."""
        offers = [offer for time in self._times_around(use) for offer in self._by_time[time]] or self._timeless
        files = set(map(_identity, use.files))
        used = {offer[:2]: offer.run for offer in sorted(offers) if offer.file in files}
        quantities = {quantity for _, quantity in used}
        return any(
            use.was_incomplete or offer.run > used.get(offer[:2], -math.inf)
            for offer in offers
            if offer.file not in files and (offer.quantity in quantities or not quantities)
        )

    def _times_around(self, use: ForecastUse) -> list[float]:
        """The valid times that a granule's rows are interpolated between, or take for being within the margin."""
        times = self._times
        if not use.extent.stretches:
            return times
        first, last = use.extent.first, use.extent.last
        start, stop = bisect.bisect_left(times, first), bisect.bisect_right(times, last)
        return [*self._neighbours(first), *times[start:stop], *self._neighbours(last)]

    def _neighbours(self, moment: float) -> list[float]:
        """The valid times that give one moment its background."""
        if moment in self._by_time:
            return [moment]
        place = bisect.bisect(self._times, moment)
        pair = self._times[max(place - 1, 0) : place + 1]
        if len(pair) == 2 and pair[1] - pair[0] <= self._max_step:
            return pair
        return [time for time in pair if abs(time - moment) <= self._margin]


def _identity(file: Source) -> tuple[str, ...]:
    """What stays the same when a forecast is moved: a local file's name, size and time of modification."""
    return (str(file.path), file.stamp) if is_url(file.path) else (file.name, *file.stamp.split()[:2])
