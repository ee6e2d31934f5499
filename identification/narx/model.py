"""All that a fit finds: the scaling of the signals, and a team of functions for each output."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from identification.data.records import Lags
from identification.narx.functions.team import Member, Team

LEAST_FIT = 0.1  # a goodness of fit below which a model is no better than the mean, for any use


def columns_for(output: int, outputs: int, width: int) -> list[int]:
    """The columns of a table of outputs and inputs as one output's team sees them: itself, inputs, other outputs."""
    return [output, *range(outputs, width), *(other for other in range(outputs) if other != output)]


@dataclass(frozen=True)
class Model:
    """The arrays have an entry for each output and then one for each input. The teams work on scaled signals."""

    teams: list[Team]
    centres: np.ndarray
    scales: np.ndarray
    ranges: np.ndarray  # the least and the greatest training values
    input_names: list[str] | None
    output_names: list[str] | None
    time_step: float | None  # between the training samples, if it was given

    @property
    def outputs(self) -> int:
        """How many outputs it has."""
        return len(self.teams)

    @property
    def inputs(self) -> int:
        """How many inputs it has."""
        return len(self.centres) - self.outputs

    @property
    def members(self) -> list[Member]:
        """The averaged functions of all outputs."""
        return [member for team in self.teams for member in team.members]

    @property
    def pairs(self) -> int:
        """How many samples it was fitted on."""
        return max(team.pairs for team in self.teams)

    @cached_property
    def depth(self) -> int:
        """How many measured samples a run starts from."""
        return max(member.regressors.depth for member in self.members)

    @cached_property
    def lags(self) -> Lags:
        """Every lag of any output, and of each input, that a member uses."""
        lags = Lags.union([team.lags for team in self.teams])
        return Lags(tuple(sorted(set(lags.y).union(*lags.u[self.inputs :]))), lags.u[: self.inputs])

    @property
    def cross_validation_rmse(self) -> float | list[float] | None:
        """The error of the runs on the folds, or one for each of several outputs. None if no folds were run."""
        return self._in_units([team.error for team in self.teams])

    @property
    def linear_rmse(self) -> float | list[float] | None:
        """The same for the best linear model. None if that was no candidate."""
        return self._in_units([team.linear_error for team in self.teams])

    def _in_units(self, errors: list[float | None]) -> float | list[float] | None:
        known = [float(error * scale) for error, scale in zip(errors, self.scales, strict=False) if error is not None]
        return None if len(known) < self.outputs else known if self.outputs > 1 else known[0]

    @property
    def signal_names(self) -> list[str]:
        """The names of the outputs and then of the inputs: those of the training columns, or y and u."""
        return [
            *(self.output_names or _numbered("y", self.outputs)),
            *(self.input_names or _numbered("u", self.inputs)),
        ]

    def columns(self, output: int) -> list[int]:
        """The signals in the order in which an output's team sees them."""
        return columns_for(output, self.outputs, len(self.centres))

    def scaled(self, table: np.ndarray) -> np.ndarray:
        """A table of outputs and inputs in the units that the teams work in."""
        return (table - self.centres) / self.scales

    def unscaled(self, outputs: np.ndarray) -> np.ndarray:
        """The teams' outputs in the units of the record."""
        return self.centres[: self.outputs] + self.scales[: self.outputs] * outputs

    def excess(self, scaled: np.ndarray) -> float:
        """By what factor, from 1, signals exceed their training ranges. They rightly take a stable model as far."""
        middles, spans = self._scaled_ranges
        return float(np.fmax.reduce(np.abs(scaled - middles) / spans, axis=None, initial=1.0))

    @cached_property
    def _scaled_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        trained = self.scaled(self.ranges)
        return trained.mean(axis=0), np.where(np.ptp(trained, axis=0), np.ptp(trained, axis=0), np.inf)

    def describe(self, output: int) -> list[str]:
        """An output's regressors and members, a line each."""
        team = self.teams[output]
        names = [self.signal_names[column] for column in self.columns(output)]
        label = f" of {names[0]}" * (self.outputs > 1)
        lines = [f"regressors{label}: " + ", ".join(team.lags.names(names))]
        is_mixed = len({member.regressors for member in team.members}) > 1
        for share, description, regressors, function in team.members:
            seen = f", on {regressors.describe(names)}" if is_mixed or regressors.memory else ""
            lines.append(f"{share:4.0%} {description}{seen} ({function.size} support vectors)")
        levels = self.centres[output] + self.scales[output] * np.array(team.members[0].function.limits.saturation)
        lines += [f"the output saturates at {level:g}" for level in levels[np.isfinite(levels)]]
        if team.feedback:
            lines.append("the record was logged under feedback, so the model was fitted and judged one step ahead")
        if team.is_unstable:
            lines.append(f"the model is unstable, with a pole of size {team.pole:.5g}")
        return lines


def _numbered(letter: str, count: int) -> list[str]:
    return [letter] if count == 1 else [f"{letter}{number + 1}" for number in range(count)]
