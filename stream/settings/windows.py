"""The [windows] table."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from stream.settings.durations import Seconds
from thinning.settings import Table

_DAY = 86_400
_MAX_OVERLAP = 500


class WindowSettings(Table):
    """Windows `(end - length, end]` of observation time, whose ends lie `step` apart from 00 UTC plus `offset`.

    >>> settings = WindowSettings(length="6h", offset="3h", together=[["ascat", "windrad"]])
    >>> settings.length, settings.group_of("windrad")
    (21600.0, ('ascat', 'windrad'))
    """

    length: Seconds | None = Field(default=None, ge=1)  # None: no windows
    step: Seconds | None = Field(default=None, ge=1)  # by default the length
    offset: Seconds = 0.0
    wait: Seconds = Field(default=3 * 3600.0, ge=0)  # from the end of a window to its publication
    cutoff: Seconds = Field(default=float(_DAY), ge=0)  # from its end to the last time that `watch` changes it
    fill_gaps: Seconds = Field(default=7.0 * _DAY, ge=0)  # a longer gap in the data gets no empty windows
    together: tuple[tuple[str, ...], ...] = ()  # groups of products that, with all their platforms, share windows

    def group_of(self, product: str) -> tuple[str, ...]:
        """The products with which one shares its windows, itself included, or none if it is in no group."""
        return next((group for group in self.together if product.lower() in group), ())

    @field_validator("together", mode="before")
    @classmethod
    def _one_group_may_stand_alone(cls, groups: object) -> object:
        if isinstance(groups, str):
            return [groups.split(",")]
        is_one_group = isinstance(groups, list | tuple) and groups and all(isinstance(name, str) for name in groups)
        return [groups] if is_one_group else groups

    @field_validator("together")
    @classmethod
    def _each_product_once(cls, groups: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, ...], ...]:
        groups = tuple(tuple(sorted(name.strip().lower() for name in group)) for group in groups)
        names = [name for group in groups for name in group]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]} is named twice; a product can be in one group only")
        return groups

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.length is None:
            if self.step or self.offset:
                raise ValueError("a step or an offset needs the length of the window (--window)")
            return self
        step = self.step or self.length
        if any(seconds % 1 for seconds in (self.length, step, self.offset)):
            raise ValueError("length, step and offset must be whole seconds")
        if _DAY % step and step % _DAY:
            raise ValueError("to stay aligned to 00 UTC, the step must divide a day or be a number of days")
        if self.length > _MAX_OVERLAP * step:
            raise ValueError(f"a window may be at most {_MAX_OVERLAP} steps long; a number without a unit is seconds")
        if self.cutoff < self.wait and "cutoff" in self.model_fields_set:
            raise ValueError("the cutoff cannot come before the wait is over")
        return self
