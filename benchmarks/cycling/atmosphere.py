"""The weather: surface quasi-geostrophic turbulence on a square whose opposite sides are joined.

The model has one field, the buoyancy at the surface, which is carried along by the wind that it induces. A *state*
is that field's Fourier transform, scaled so that it is in m/s. Everything is in single precision, for speed.
"""

import numpy as np
from scipy.fft import fftfreq, irfft2, rfft2, rfftfreq

POINTS = 128  # along each side
GRID_KM = 25.0
SIDE_KM = POINTS * GRID_KM

_STEP_SECONDS = 720.0
_STEPS = 30  # in six hours
_SPIN_UP_CYCLES = 40  # for the turbulence to develop
_FINEST = POINTS // 3  # waves across the square; products of finer ones would alias

# Radians per km, for every coefficient of a state.
_along_x, _along_y = np.meshgrid(2 * np.pi * rfftfreq(POINTS, GRID_KM), 2 * np.pi * fftfreq(POINTS, GRID_KM))
WAVENUMBER = np.hypot(_along_x, _along_y)
WAVES_ACROSS = np.rint(WAVENUMBER * SIDE_KM / (2 * np.pi)).astype(int)
RESOLVED = (WAVES_ACROSS >= 1) & (WAVES_ACROSS <= _FINEST)

# Multiplying a state by these gives the transforms of its gradient and of its wind, each as (x and y, ...).
_GRADIENT = (1j * np.array([_along_x, _along_y])).astype(np.complex64)
_STREAM_FUNCTION = np.divide(1, WAVENUMBER, out=np.zeros_like(WAVENUMBER), where=RESOLVED)
WIND_OF_STATE = (1j * np.array([-_along_y, _along_x]) * _STREAM_FUNCTION).astype(np.complex64)

# Three pairs of jets are driven steadily. Drag takes 20 days to damp the flow, and one hour for the finest waves.
_jets = np.cos(3 * 2 * np.pi * np.arange(POINTS) / POINTS)
_DRIVE = rfft2(3.5e-5 * np.tile(_jets[:, None], POINTS)).astype(np.complex64)
_decay_per_second = 1 / (20 * 86_400) + (WAVES_ACROSS / _FINEST) ** 8 / 3600
_LEFT_AFTER_STEP = np.where(RESOLVED, np.exp(-_decay_per_second * _STEP_SECONDS), 0).astype(np.float32)


def winds(state: np.ndarray) -> np.ndarray:
    """The wind in m/s, as (grid point, eastward and northward). The points run row by row, from the south."""
    return irfft2(state * WIND_OF_STATE).reshape(2, POINTS**2).T


def advance(state: np.ndarray, unknown_flow: np.ndarray | float = 0.0) -> np.ndarray:
    """The state six hours later. The wind of `unknown_flow`, another state, helps to carry the field."""
    for _ in range(_STEPS):
        stage = state
        for share in (1 / 3, 1 / 2, 1):  # three-stage Runge-Kutta
            stage = state + share * _STEP_SECONDS * _tendency(stage, unknown_flow)
        state = stage * _LEFT_AFTER_STEP
    return state


def _tendency(state: np.ndarray, unknown_flow: np.ndarray | float) -> np.ndarray:
    """The change of the state per second."""
    km_per_second = irfft2((state + unknown_flow) * WIND_OF_STATE) / 1000
    advection = (km_per_second * irfft2(state * _GRADIENT)).sum(axis=0)
    return RESOLVED * (_DRIVE - rfft2(advection))


def matern_spectrum(length_km: float) -> np.ndarray:
    """The shape of the power spectrum of a field with a Matern 3/2 correlation."""
    return (3 + (length_km * WAVENUMBER) ** 2) ** -2.5


def random_state(random: np.random.Generator, length_km: float, wind_rms: float) -> np.ndarray:
    """A random state whose features are about `length_km` in size."""
    state = RESOLVED * np.sqrt(matern_spectrum(length_km)) * rfft2(random.standard_normal((POINTS, POINTS)))
    return (wind_rms / winds(state).std() * state).astype(np.complex64)


def true_states(cycles: int, seed: int) -> np.ndarray:
    """The truth at each cycle. Random flows and kicks, which no forecast knows of, stand for a model's errors."""
    random = np.random.default_rng([seed, 0])
    state = random_state(random, length_km=400, wind_rms=6)
    states = []
    for _ in range(_SPIN_UP_CYCLES + cycles):
        state = advance(state, unknown_flow=random_state(random, length_km=400, wind_rms=0.4))
        state += random_state(random, length_km=300, wind_rms=0.35)
        states.append(state)
    return np.array(states[_SPIN_UP_CYCLES:])
