"""Choosing the scenes: clear ones, spread as evenly as they allow, under the default method's count and distances."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from thinning.methods.lssvr.budget import draw_budget
from thinning.methods.scenes.cloud import judge, stated_cloud
from thinning.methods.scenes.deciding import deciding_points
from thinning.methods.scenes.spectra import reduce_channels
from thinning.methods.scenes.spreading import spread_first
from thinning.methods.scenes.surroundings import Surroundings
from thinning.observations import SCENES
from thinning.points.points import INDEX, Points
from thinning.points.spacing import share_out
from thinning.result.misfits import measure_misfits
from thinning.result.selection import Selection
from thinning.settings import Settings
from thinning.sharing import parts
from thinning.tessellation.batches import Rounds
from thinning.tessellation.survey import survey

# Doubt is in standard deviations, as `cloud.judge` gives it. These add to it at their worst.
_OVERCAST, _NO_CHANNELS, _LOWEST_PRIORITY = 25.0, 2.0, 2.0
_LITTLE_DOUBT = 0.25
_ROOM = 2  # at least so many scenes are candidates for each that is kept
_ODDITY = 0.05  # what it costs a scene to differ from its neighbours as much as the median one does


@dataclass(frozen=True)
class Chosen:
    """Nothing is fitted, so the choice is made while the granule is planned and nothing is left for the workers."""

    selection: Selection

    def select(self, rounds: Rounds) -> Selection:
        return self.selection


def prepare(points: Points, observations: xr.Dataset, settings: Settings) -> Chosen:
    side = settings.outliers or observations.attrs.get("outliers")
    deciding, their_rows = deciding_points(points, observations, settings)
    # A wild scene is in doubt like a cloudy one, so none is rejected unless that was asked for.
    surveyed = survey(deciding, their_rows, settings.replacing(spikes=bool(settings.spikes), outliers="both"))
    if surveyed.spike_count:
        spikes = np.unique(points.of_rows(observations.sizes["obs"])[surveyed.spike_rows])
        points, deciding = points.without(spikes), deciding.without(spikes)
    budget = draw_budget(settings, surveyed, observations)

    doubt, notes = np.zeros(len(points)), []
    if points.priority is not None and points.priority.any():
        doubt += _LOWEST_PRIORITY * (1 - points.priority / points.priority.max())
    oddity = np.random.default_rng(settings.random_seed).random(len(points))
    if side != "both":
        of_cloud, oddity, is_cloudy = _judge_each_population(deciding, budget.share, side)
        cover = stated_cloud(observations, points.rows)
        doubt += of_cloud + _OVERCAST * cover
        is_cloudy |= cover > 0.5

    cost = doubt + _ODDITY * oddity
    is_wanted = doubt <= max(_LITTLE_DOUBT, np.quantile(doubt, min(_ROOM * budget.share, 1.0)))
    ranked = spread_first(surveyed.shared_index, points.max_lag, cost, is_wanted, budget)
    appeal = (1 / (1 + cost)).astype(np.float32)
    kept, eased = budget.allot(surveyed.shared_index, points.max_lag, ranked, appeal)
    owners, gap = share_out(points, kept)
    notes += budget.concessions(len(kept), eased.spacing, gap)

    estimates = (
        (np.arange(part.start, part.stop, dtype=INDEX), points.values.take(kept[owners[part]], axis=0))
        for part in parts(len(points))
    )
    misfits = measure_misfits(points, owners, len(kept), estimates, points.values)
    how = "a fair sample, cloudy or clear"
    if side != "both":
        read, chosen = is_cloudy.mean(), is_cloudy[kept].mean()
        how = f"clear ones first; {read:.0%} of those read look cloudy, and {chosen:.0%} of those kept"
    values = points.full_values.take(kept, axis=0)
    selection = Selection(points, kept, values, misfits, surveyed.scale.step, eased.spacing, gap)
    return Chosen(replace(selection, spike_rows=surveyed.spike_rows, notes=notes, attributes={SCENES: how}))


def _judge_each_population(points: Points, share: float, side: str | None) -> tuple[np.ndarray, ...]:
    """For each scene: the doubt, how much it differs from its neighbours, and whether it looks cloudy."""
    doubt, oddity, is_cloudy = np.zeros(len(points)), np.zeros(len(points)), np.zeros(len(points), bool)
    for population in points.populations:
        run = points.run_of(population)
        own = points.only(np.arange(run.start, run.stop)) if len(points.populations) > 1 else points
        if np.isnan(own.values).all():
            continue
        around = Surroundings.of(own, share)
        spectra = reduce_channels(own.values, around)
        of_cloud, is_cloudy[run] = judge(spectra, around, are_departures=population.has_background, side=side)
        # A scene that is like its neighbours has little noise, which an analysis of measured values gains from.
        squares = ((spectra.components - around.mean_of_neighbours(spectra.components)) ** 2).sum(axis=1)
        oddity[run] = squares / (np.quantile(squares, 0.25) or squares.mean() or 1.0)
        doubt[run] = of_cloud + _NO_CHANNELS * spectra.lacking
    return doubt, oddity, is_cloudy
