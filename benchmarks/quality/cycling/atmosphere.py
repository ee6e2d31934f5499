"""The weather: surface quasi-geostrophic turbulence on a square whose opposite sides are joined.

The model has one field, the buoyancy at the surface, which is carried along by the wind that it induces. A *state*
holds the amplitudes of that field's waves, scaled so that they are in m/s. An ensemble is a stack of states, its
*members*. Everything is in single precision, for speed.
"""

import math

import numpy as np
from scipy.fft import fftfreq, irfft2, rfft2, rfftfreq

POINTS = 128  # along each side of the truth's grid
GRID_KM = 25.0
SIDE_KM = POINTS * GRID_KM

_CYCLE_SECONDS = 6 * 3600
_SPIN_UP_CYCLES = 40  # for the turbulence to develop


def to_grid(waves: np.ndarray) -> np.ndarray:
    return irfft2(waves, norm="forward")


def to_waves(grid: np.ndarray) -> np.ndarray:
    return rfft2(grid.astype(np.float32, copy=False), norm="forward")


class Model:
    """The equations on a grid of `points` by `points`. The truth has the finest; a forecast model may be coarser."""

    def __init__(self, points: int) -> None:
        self.points = points
        self.grid_km = SIDE_KM / points
        finest = points // 3  # waves across the square; products of finer ones would alias

        # Radians per km, for every wave of a state.
        along_x, along_y = 2 * np.pi * np.array(np.meshgrid(rfftfreq(points), fftfreq(points))) / self.grid_km
        self._wavenumber = np.hypot(along_x, along_y)
        self.waves_across = np.rint(self._wavenumber * SIDE_KM / (2 * np.pi)).astype(int)
        self.resolved = (self.waves_across >= 1) & (self.waves_across <= finest)
        # Where this model's waves lie in a state of the truth's.
        self._in_truth = np.s_[..., np.rint(points * fftfreq(points)).astype(int), : points // 2 + 1]

        # Multiplying a state by these gives the waves of its gradient and of its wind, each as (x and y, ...).
        self._gradient = (1j * np.array([along_x, along_y])).astype(np.complex64)
        stream_function = np.divide(1, self._wavenumber, out=np.zeros_like(along_x), where=self.resolved)
        self.wind_of_state = (1j * np.array([-along_y, along_x]) * stream_function).astype(np.complex64)

        # Three pairs of jets are driven steadily. Drag takes 20 days to damp the flow, and the finest waves go in
        # an hour for each 25 km of the grid.
        jets = np.cos(3 * 2 * np.pi * np.arange(points) / points)
        self._drive = to_waves(3.5e-5 * np.tile(jets[:, None], points))
        self._steps = math.ceil(30 * GRID_KM / self.grid_km)  # in a cycle
        self._step_seconds = _CYCLE_SECONDS / self._steps
        decay_per_second = 1 / (20 * 86_400) + (self.waves_across / finest) ** 8 / (3600 * self.grid_km / GRID_KM)
        self._left_after_step = (self.resolved * np.exp(-decay_per_second * self._step_seconds)).astype(np.float32)

    @property
    def places(self) -> np.ndarray:
        """The grid, as (point, km east and north). The points run row by row, from the south."""
        north, east = self.grid_km * np.indices((self.points, self.points)).reshape(2, -1)
        return np.column_stack([east, north])

    def from_truth_grid(self, states: np.ndarray) -> np.ndarray:
        """The part of the truth's states that this model resolves."""
        return self.resolved * states[self._in_truth]

    def on_truth_grid(self, states: np.ndarray) -> np.ndarray:
        """This model's states as states of the truth's, whose finer waves are zero."""
        padded = np.zeros((*states.shape[:-2], POINTS, POINTS // 2 + 1), np.complex64)
        padded[self._in_truth] = states
        return padded

    def winds(self, states: np.ndarray) -> np.ndarray:
        """The wind in m/s, as (..., eastward and northward, row, column)."""
        return to_grid(states[..., None, :, :] * self.wind_of_state)

    def advance(self, states: np.ndarray, unknown_flow: np.ndarray | float = 0.0) -> np.ndarray:
        """The states six hours later. The wind of `unknown_flow`, another state, helps to carry the field."""
        for _ in range(self._steps):
            stage = states
            for share in (1 / 3, 1 / 2, 1):  # three-stage Runge-Kutta
                stage = states + share * self._step_seconds * self._tendency(stage, unknown_flow)
            states = stage * self._left_after_step
        return states

    def _tendency(self, states: np.ndarray, unknown_flow: np.ndarray | float) -> np.ndarray:
        """The change of the states per second."""
        gradient_per_km = to_grid(states[..., None, :, :] * self._gradient)
        advection = (self.winds(states + unknown_flow) * gradient_per_km).sum(axis=-3)
        return self.resolved * (self._drive - 0.001 * to_waves(advection))

    def matern_spectrum(self, length_km: float) -> np.ndarray:
        """The shape of the power spectrum of a field with a Matern 3/2 correlation."""
        return (3 + (length_km * self._wavenumber) ** 2) ** -2.5

    def random_state(self, random: np.random.Generator, length_km: float, wind_rms: float) -> np.ndarray:
        """A random state whose features are about `length_km` in size."""
        white = to_waves(random.standard_normal((self.points, self.points)))
        state = self.resolved * np.sqrt(self.matern_spectrum(length_km)) * white
        return (wind_rms / self.winds(state).std() * state).astype(np.complex64)


TRUTH = Model(POINTS)


def true_states(cycles: int, seed: int) -> np.ndarray:
    """The truth at each cycle. Random flows and kicks, which no forecast knows of, stand for a model's errors."""
    random = np.random.default_rng([seed, 0])
    state = TRUTH.random_state(random, length_km=400, wind_rms=6)
    states = []
    for _ in range(_SPIN_UP_CYCLES + cycles):
        state = TRUTH.advance(state, unknown_flow=TRUTH.random_state(random, length_km=400, wind_rms=0.4))
        state += TRUTH.random_state(random, length_km=300, wind_rms=0.35)
        states.append(state)
    return np.array(states[_SPIN_UP_CYCLES:])
