"""The distant past of the inputs, summed up in a few slow filters.

A plant may remember its input for a hundred samples, and so many lags would be too many to fit and to start a run
from. Laguerre filters span such a past with a few signals, finely for the recent samples and coarsely for the old.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from identification.data.records import Lags, Pairs, Signals, unbroken_lengths
from kernelcore.jit.decorators import lean

_MOST_STARTS = 5000
_OUTPUT_RIDGE = 1e-3
_INPUT_RIDGE = 1e-6  # small, because the states must agree with the inputs that a model sees beside them
_LARGEST_START = 4.0  # standard deviations of an input


@dataclass(frozen=True, eq=False)
class Memory:
    """A bank of Laguerre filters on some inputs. The filters' states are further regressors.

    What the inputs did before a record starts is unknown. The states are therefore estimated from the first samples
    of the output and the inputs, by a linear fit that was made on the training data.
    """

    pole: float
    filters: int  # for each input
    inputs: tuple[int, ...]  # the columns of the signals that are filtered
    start: np.ndarray  # the first samples, row by row and followed by 1, times this matrix give the states at their end
    depth: int  # how many samples that takes

    @classmethod
    def of(cls, signals: Signals, inputs: tuple[int, ...], pole: float, filters: int, depth: int) -> Self:
        """Learn how to start the filters from training signals, whose inputs are standardised."""
        width = signals.values.shape[1]
        from_zero = cls(pole, filters, inputs, np.zeros((width + 1, filters * len(inputs))), 1)
        states = from_zero.states(signals.values)
        lengths = unbroken_lengths(signals.values)
        settled = min(filters / (1 - pole), np.median(lengths[lengths > 0]))
        ends = np.flatnonzero(lengths >= max(depth, settled))
        ends = ends[:: 1 + len(ends) // _MOST_STARTS]
        first = _samples_up_to(signals.values, ends, depth)
        ridges = np.where(np.arange(first.shape[1]) % width, _INPUT_RIDGE, _OUTPUT_RIDGE)
        normal = first.T @ first + len(ends) * np.diag(ridges)
        return cls(pole, filters, inputs, np.linalg.solve(normal, first.T @ states[ends]), depth)

    @cached_property
    def transition(self) -> tuple[np.ndarray, np.ndarray]:
        """A and B of states[n] = A states[n-1] + B u[n]. Each filter has a gain of 1 at rest."""
        later = np.subtract.outer(np.arange(self.filters), np.arange(self.filters))
        coupling = np.tril((1 - self.pole**2) * (-self.pole) ** np.maximum(later - 1, 0), -1)
        drive = (1 - self.pole) * (-self.pole) ** np.arange(self.filters)
        each = np.eye(len(self.inputs))
        return np.kron(each, coupling + self.pole * np.eye(self.filters)), np.kron(each, drive[:, None])

    def states(self, values: np.ndarray) -> np.ndarray:
        """The states at each row of the signals, from the last row that starts a stretch. Before that they are 0."""
        carry, drive = self.transition
        lengths = unbroken_lengths(values)
        states = values[:, self.inputs] @ drive.T
        states[lengths < self.depth] = 0
        ends = np.flatnonzero(lengths == self.depth)
        states[ends] = np.clip(_samples_up_to(values, ends, self.depth) @ self.start, -_LARGEST_START, _LARGEST_START)
        _filter(states, carry, lengths > self.depth)
        return states

    def without(self, column: int) -> Self | None:
        """The filters of the other inputs, if there are any."""
        if column not in self.inputs:
            return self
        if column not in self._reduced and len(self.inputs) > 1:
            kept = np.repeat(np.array(self.inputs) != column, self.filters)
            inputs = tuple(own for own in self.inputs if own != column)
            self._reduced[column] = replace(self, inputs=inputs, start=self.start[:, kept])
        return self._reduced.get(column)

    @cached_property
    def _reduced(self) -> dict[int, Self]:
        """Banks are told apart by identity, so each is made once."""
        return {}


@dataclass(frozen=True)
class Regressors:
    """What a function sees: lags of the signals, and perhaps the last states of filters."""

    lags: Lags
    memory: Memory | None = None

    @property
    def count(self) -> int:
        """How many there are."""
        return len(self.lags.terms) + (self.memory.start.shape[1] if self.memory else 0)

    @property
    def depth(self) -> int:
        """How many measured samples a run starts from."""
        return max(self.lags.depth, self.memory.depth if self.memory else 0)

    def pairs(self, signals: Signals, depth: int = 0, most: int | None = None) -> Pairs:
        """As `Lags.pairs`, with the states as the last columns."""
        pairs = self.lags.pairs(signals, max(depth, self.depth), most)
        if not self.memory:
            return pairs
        return replace(pairs, x=np.hstack([pairs.x, self.memory.states(signals.values)[pairs.rows - 1]]))

    def without(self, index: int) -> "Regressors":
        """The same with nothing of one input, counted from 0."""
        lags = replace(self.lags, u=tuple(() if place == index else own for place, own in enumerate(self.lags.u)))
        return Regressors(lags, self.memory and self.memory.without(index + 1))

    def describe(self, names: list[str]) -> str:
        """In short, given the names of the output and the inputs."""
        parts = []
        for name, lags in zip(names, (self.lags.y, *self.lags.u), strict=True):
            is_run = len(lags) > 1 and lags[-1] - lags[0] == len(lags) - 1
            parts += [f"{name} " + (f"{lags[0]}-{lags[-1]}" if is_run else ",".join(map(str, lags)))] if lags else []
        filters = f" and {self.memory.start.shape[1]} slow filters" if self.memory else ""
        return f"lags {'; '.join(parts)}{filters}"


def _samples_up_to(values: np.ndarray, ends: np.ndarray, depth: int) -> np.ndarray:
    samples = values[ends[:, None] + np.arange(1 - depth, 1)].reshape(len(ends), depth * values.shape[1])
    return np.column_stack([samples, np.ones(len(ends))])


@lean
def _filter(states: np.ndarray, carry: np.ndarray, goes_on: np.ndarray) -> None:
    for row in range(len(states)):
        if goes_on[row]:
            for state in range(len(carry)):
                for earlier in range(state + 1):
                    states[row, state] += carry[state, earlier] * states[row - 1, earlier]
