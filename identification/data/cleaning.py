"""Mending what loggers do to a record: short gaps in the inputs, and spikes.

Tables have the outputs first, and NaN for what is missing.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from identification.data.columns import find_spikes
from identification.data.records import complete

LONGEST_FILLED = 10  # samples
_MOST_FILLING_ERROR = 0.6  # of the input's standard deviation
_NEIGHBOURHOOD = 5  # samples
_SPIKE = 6.0  # times the departure from the neighbours that 95% of the samples keep below
_LEAST_SPIKE = 0.1  # of the usual range
_LEAST_ROWS = 40
_ROWS_PER_REGRESSOR = 4
_MOST_LAGS = 50
_MOST_ROWS = 5000


class Cleaned(NamedTuple):
    """A mended table, and which of its values were taken for spikes."""

    table: np.ndarray
    spikes: np.ndarray


def clean(table: np.ndarray, outputs: int, breaks: np.ndarray, *, screen: bool) -> Cleaned:
    """Fill short gaps as `fill_inputs` does. If told to `screen`, also remove the spikes."""
    table = fill_inputs(table, outputs, breaks)
    spikes = np.zeros(table.shape, bool)
    for column in range(outputs) if screen else ():
        spikes[:, column] = _output_spikes(table[:, column], table[:, outputs:])
        table[spikes[:, column], column] = np.nan
    for column in range(outputs, table.shape[1]) if screen else ():
        spikes[:, column] = marked = _input_spikes(table[:, column], table[:, :outputs])
        if marked.any():
            table[marked, column] = _interpolated(np.where(marked, np.nan, table[:, column]))[marked]
    return Cleaned(table, spikes)


def fill_inputs(table: np.ndarray, outputs: int, breaks: np.ndarray) -> np.ndarray:
    """Interpolate each input across the gaps that are short enough for that to be about right.

    No gap is filled that holds one of the `breaks`, the rows between two records. Nor is one across which an output
    leaps further than it ever does elsewhere, since those too are different records.
    """
    table = table.copy()
    for values in table.T[outputs:]:
        known = np.flatnonzero(~np.isnan(values))
        spans = np.diff(known)
        is_whole = np.diff(np.searchsorted(breaks, known)) == 0
        filled = np.zeros(len(values), bool)
        for span in np.unique(spans[(spans > 1) & (spans <= LONGEST_FILLED + 1)]):
            if _filling_error(values, span) <= _MOST_FILLING_ERROR * np.nanstd(values):
                starts = known[:-1][(spans == span) & is_whole]
                starts = starts[~_leaps(table[:, :outputs], starts, span)]
                filled[starts[:, None] + np.arange(1, span)] = True
        if filled.any():
            values[filled] = _interpolated(values)[filled]
    return table


def _interpolated(values: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), known, values[known])


def _filling_error(values: np.ndarray, span: int) -> float:
    """The RMS error of interpolating halfway between values that are `span` samples apart, where that can be seen."""
    half = span // 2
    errors = values[half : half - span] - (values[:-span] + (values[span:] - values[:-span]) * half / span)
    errors = errors[~np.isnan(errors)]
    if not len(errors):  # an input that is logged only every few samples: it is slow if those samples are alike
        errors = np.diff(values[~np.isnan(values)]) / 2
    return float(np.sqrt(np.mean(errors**2)))


def _leaps(outputs: np.ndarray, starts: np.ndarray, span: int) -> np.ndarray:
    """Whether an output changes far more from each start to `span` samples later than it does anywhere else."""
    changes = np.abs(outputs[span:] - outputs[:-span])
    is_unbroken = np.convolve(~complete(outputs), np.ones(span + 1), "valid") == 0
    if is_unbroken.sum() < len(outputs) / 2:
        return np.zeros(len(starts), bool)
    return (changes[starts] > 1.5 * changes[is_unbroken].max(axis=0)).any(axis=1) & ~is_unbroken[starts]


def _departures(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each value lies from the median of its neighbours, and whether that is far more than is usual."""
    known = np.flatnonzero(~np.isnan(values))
    departures = np.zeros(len(values))
    if len(known) < _LEAST_ROWS:
        return departures, departures > 0
    departures[known] = values[known] - median_filter(values[known], _NEIGHBOURHOOD, mode="nearest")
    if far := find_spikes(values):  # a logger may write its code for several samples running
        departures[far.rows] = values[far.rows] - np.median(values[known])
    low, high = np.quantile(values[known], [0.02, 0.98])
    sizes = np.abs(departures)
    suspects = sizes > max(_SPIKE * np.quantile(sizes[known], 0.95), _LEAST_SPIKE * (high - low))
    # A plant that can leap so far in one sample can also overshoot so far.
    changes = np.abs(np.diff(values[known]))[~(suspects[known][1:] | suspects[known][:-1])]
    return departures, suspects & (sizes > changes.max(initial=0)) & (high > low)


def _lagged(signals: np.ndarray, rows: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """The centred signals at each lag before the rows, with 0 for what is unknown."""
    padded = np.vstack([np.nan_to_num(signals - np.nanmean(signals, axis=0)), np.zeros(signals.shape[1])])
    places = rows[:, None] - lags
    return padded[np.where((places >= 0) & (places < len(signals)), places, -1)].reshape(len(rows), -1)


def _output_spikes(output: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The values that stick out, less those that the inputs explain, as they do the peak that follows a pulse."""
    departures, suspects = _departures(output)
    if not suspects.any() or not inputs.shape[1] or not complete(inputs).any():
        return suspects
    rows = np.flatnonzero(~np.isnan(output))
    rows = np.union1d(rows[:: 1 + len(rows) // _MOST_ROWS], np.flatnonzero(suspects))
    causes = np.hstack([inputs, (inputs - np.nanmean(inputs, axis=0)) ** 2])
    lags = np.arange(np.clip(len(rows) // (_ROWS_PER_REGRESSOR * causes.shape[1]), 1, _MOST_LAGS))
    basis, sizes, _ = np.linalg.svd(_lagged(causes, rows, lags), full_matrices=False)
    basis = basis[:, sizes > 1e-8 * sizes[0]]
    # Each departure is predicted from the others alone, or a spike would explain itself.
    own = departures[rows]
    unexplained = (own - basis @ (basis.T @ own)) / np.maximum(1 - (basis**2).sum(axis=1), 1e-6)
    suspects[rows] &= unexplained * own > 0.6 * own**2
    return suspects


def _input_spikes(values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The values that stick out beyond the input's usual range, if the outputs are easier to predict without them."""
    departures, suspects = _departures(values)
    if not suspects.any():
        return suspects
    low, high = np.nanquantile(values, [0.02, 0.98])
    suspects &= np.abs(values - (low + high) / 2) > high - low
    rows = np.flatnonzero(complete(outputs))
    lags = np.arange(min(_MOST_LAGS, len(rows) // (2 * _ROWS_PER_REGRESSOR)))
    if not suspects.any() or not len(lags):
        return np.zeros(len(values), bool)
    past = np.column_stack([np.ones(len(rows)), _lagged(outputs, rows, np.arange(1, 5))])

    def misfit(values: np.ndarray) -> float:
        design = np.hstack([past, _lagged(values[:, None], rows, lags)])
        residuals = outputs[rows] - design @ np.linalg.lstsq(design, outputs[rows], rcond=1e-10)[0]
        return float(np.log(residuals.var(axis=0) + 1e-300).sum())

    return suspects & (misfit(values - departures * suspects) < misfit(values))
