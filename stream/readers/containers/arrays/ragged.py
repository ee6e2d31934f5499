"""CF's ragged arrays, which store a position once for each station or profile, and its samples end to end.

A variable with the attribute `sample_dimension` counts the samples of each instance, such as a profile. One with
`instance_dimension` gives the instance of each sample. Here the variables of an instance are repeated for its samples.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from kernelcore.errors import DataError
from stream.readers.containers.container import Container, Variable, refuse_too_many


class _Samples(NamedTuple):
    """Those that belong to the instances along one dimension."""

    dimension: str
    instances: np.ndarray  # of each sample


def without_ragged_arrays(container: Container, max_observations: int) -> Container:
    """The container itself, unless it has ragged arrays."""
    if container.family != "netcdf" or str(container.attributes.get("featureType", "point")).lower() == "point":
        return container
    variables = list(filter(None, map(container.get, container.names())))
    links = [each for each in variables if each.attributes.keys() & {"sample_dimension", "instance_dimension"}]
    sizes = {dimension: size for each in variables for dimension, size in each.sizes.items()}
    samples: dict[str, _Samples] = {}
    for link in links:
        instance_dimension, found = _read_link(link, sizes, max_observations)
        if samples.setdefault(instance_dimension, found) is not found:
            raise DataError(f"its ragged arrays give {instance_dimension} several sets of samples, which is not read")
    return _RaggedContainer(container, samples, {link.name for link in links}) if links else container


def _read_link(link: Variable, sizes: dict[str, int], max_observations: int) -> tuple[str, _Samples]:
    """The dimension of the instances, and their samples."""
    is_count = "sample_dimension" in link.attributes
    other = str(link.attributes["sample_dimension" if is_count else "instance_dimension"])
    if len(link.sizes) != 1 or link.is_text or other not in sizes:
        raise DataError(f"its ragged array is damaged: {link.name} does not tie one dimension to {other}")
    (own,) = link.sizes
    refuse_too_many(max(sizes[own], sizes[other]), max_observations)
    numbers = np.nan_to_num(link.load(()), nan=-1).astype(np.int64)
    if is_count and (counts := numbers.clip(0, sizes[other])).sum() == sizes[other]:  # a fill value counts none
        return own, _Samples(other, np.arange(sizes[own]).repeat(counts))
    if not is_count and ((numbers >= 0) & (numbers < sizes[other])).all():
        return other, _Samples(own, numbers)
    raise DataError(f"its ragged array is damaged or unfinished: {link.name} does not account for every sample")


class _RaggedContainer(Container):
    def __init__(self, stored: Container, samples: dict[str, _Samples], links: set[str]) -> None:
        self.kind, self.attributes, self.path = stored.kind, stored.attributes, stored.path
        self._stored, self._samples, self._links = stored, samples, links

    def names(self) -> list[str]:
        return [name for name in self._stored.names() if name not in self._links]

    def has_group(self, name: str) -> bool:
        return self._stored.has_group(name)

    def declare_missing(self, fills: Iterable[float | str]) -> None:
        self._stored.declare_missing(fills)

    def get(self, name: str) -> Variable | None:
        variable = self._stored.get(name)
        for _ in self._samples:  # a station may have profiles, which have levels
            if variable and (first := next(iter(variable.sizes), None)) in self._samples:
                variable = _for_each_sample(variable, self._samples[first])
        return variable


def _for_each_sample(variable: Variable, samples: _Samples) -> Variable:
    def load(index: tuple[Any, ...]) -> np.ndarray:
        return variable.load((slice(None), *index[1:]))[samples.instances[index[:1]]]

    sizes = {samples.dimension: len(samples.instances)} | dict(list(variable.sizes.items())[1:])
    return dataclasses.replace(variable, sizes=sizes, load=load)
