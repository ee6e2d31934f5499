"""Choosing the scenes: clear ones, spread as evenly as they allow, under the default method's count and distances."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.methods.lssvr.budget import draw_budget
from thinning.methods.scenes.cloud import judge, stated_cloud
from thinning.methods.scenes.deciding import deciding_channels, with_fewer_channels
from thinning.methods.scenes.spectra import reduce_channels
from thinning.methods.scenes.spreading import spread_first
from thinning.methods.scenes.surroundings import Surroundings
from thinning.observations import DIMENSION, SCENES
from thinning.points.measurements import Measurements
from thinning.points.points import INDEX, Points
from thinning.points.spacing import share_out
from thinning.result.misfits import Misfits, measure_misfits
from thinning.result.selection import Selection
from thinning.settings import Settings
from thinning.sharing import parts
from thinning.tessellation.batches import Rounds
from thinning.tessellation.survey import survey

# Doubt is in standard deviations, as `cloud.judge` gives it. These add to it at their worst.
_OVERCAST, _NO_CHANNELS, _LOWEST_PRIORITY = 25.0, 2.0, 2.0
_LITTLE_DOUBT = 0.25
_ROOM = 2  # at least so many scenes are candidates for each that is kept
_ODDITY = 0.05  # what it costs a scene to differ from its neighbours as much as a usual clear one does


@dataclass(frozen=True)
class Chosen:
    """Nothing is fitted, so the choice is made while the granule is planned and nothing is left for the workers."""

    selection: Selection

    def select(self, rounds: Rounds) -> Selection:
        return self.selection


class _Merits(NamedTuple):
    """What counts against each scene."""

    doubt: np.ndarray
    oddity: np.ndarray  # how much it differs from its neighbours; it settles ties
    is_cloudy: np.ndarray
    is_unjudged: np.ndarray  # its values cannot show whether it is cloudy


def prepare(points: Points, observations: xr.Dataset, settings: Settings) -> Chosen:
    # A wild scene is in doubt like a cloudy one, so none is rejected unless that was asked for.
    screens = settings.replacing(spikes=bool(settings.spikes), outliers="both")
    surveyed = survey(*with_fewer_channels(points, observations), screens)
    if len(surveyed.rejected.points):
        rows = np.concatenate(list(surveyed.rejected.rows.values()))
        points = points.without(np.unique(points.of_rows(observations.sizes[DIMENSION])[rows]))
    budget = draw_budget(settings, surveyed, observations)

    side = settings.outliers or observations.attrs.get("outliers")
    if side == "both":
        nothing = np.zeros(len(points))
        merits = _Merits(nothing, nothing, is_cloudy=nothing > 0, is_unjudged=np.ones(len(points), bool))
    else:
        merits = _judge_scenes(points, observations, settings, budget.share, side)
    doubt = merits.doubt
    if points.priority is not None and points.priority.any():
        doubt = doubt + _LOWEST_PRIORITY * (1 - points.priority / points.priority.max())

    lots = np.random.default_rng(settings.random_seed).random(len(points))
    cost = doubt + _ODDITY * np.where(merits.is_unjudged, lots, merits.oddity)
    is_wanted = doubt <= max(_LITTLE_DOUBT, np.quantile(doubt, min(_ROOM * budget.share, 1.0)))
    ranked = spread_first(surveyed.shared_index, points.max_lag, cost, is_wanted, budget)
    kept, eased = budget.allot(surveyed.shared_index, points.max_lag, ranked, (1 / (1 + cost)).astype(np.float32))

    owners, gap = share_out(points, kept)
    selection = Selection(
        points,
        kept,
        points.full_values.take(kept, axis=0),
        _misfits_of_nearest(points, kept, owners),
        surveyed.scale.step,
        eased.spacing,
        gap,
        rejected=surveyed.rejected.rows,
        notes=budget.concessions(len(kept), eased.spacing, gap),
        attributes={SCENES: _how_chosen(merits, kept, side)},
    )
    return Chosen(selection)


def _how_chosen(merits: _Merits, kept: np.ndarray, side: str | None) -> str:
    if merits.is_unjudged.all() and not merits.is_cloudy.any():
        why = ", since the values do not show if cloud cools or warms them; --outliers below or above can say"
        return "a fair sample, cloudy or clear" + why * (side != "both")
    read, chosen = merits.is_cloudy.mean(), merits.is_cloudy[kept].mean()
    return f"clear ones first; {read:.0%} of those read look cloudy, and {chosen:.0%} of those kept"


def _judge_scenes(
    points: Points, observations: xr.Dataset, settings: Settings, share: float, side: str | None
) -> _Merits:
    """Each population is judged by itself, since each instrument has its own noise and bias."""
    channels = deciding_channels(observations, points.names, settings)
    cover = stated_cloud(observations, points.rows)
    merits = _Merits(_OVERCAST * cover, np.zeros(len(points)), cover > 0.5, np.zeros(len(points), bool))
    for population in points.populations:
        run = points.run_of(population)
        rows = points.rows[run]
        are_departures = population.has_background and bool(channels.backgrounds)
        values = channels.full_at(rows)
        if are_departures:
            values -= Measurements(channels.backgrounds, {}, channels.channels).full_at(rows)
        if np.isnan(values).all():
            merits.doubt[run] += _NO_CHANNELS
            continue
        own = points if len(rows) == len(points) else points.only(np.arange(run.start, run.stop))
        around = Surroundings.of(own, share)
        spectra = reduce_channels(values, around)
        if (verdict := judge(spectra, around, are_departures=are_departures, side=side)) is None:
            merits.doubt[run] += _NO_CHANNELS * spectra.lacking
            merits.is_unjudged[run] = True
            continue
        merits.doubt[run] += verdict.doubt + _NO_CHANNELS * spectra.lacking
        merits.is_cloudy[run] |= verdict.is_cloudy
        # A scene that is like its neighbours has little noise, which an analysis of measured values gains from.
        squares = ((spectra.components - around.mean_of_neighbours(spectra.components)) ** 2).sum(axis=1)
        merits.oddity[run] = squares / (np.quantile(squares, 0.25) or squares.mean() or 1.0)
    return merits


def _misfits_of_nearest(points: Points, kept: np.ndarray, owners: np.ndarray) -> Misfits:
    estimates = (
        (np.arange(part.start, part.stop, dtype=INDEX), points.values.take(kept[owners[part]], axis=0))
        for part in parts(len(points), cost=len(points.names))
    )
    return measure_misfits(points, owners, len(kept), estimates, points.values)
