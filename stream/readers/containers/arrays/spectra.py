"""The spectra of a file that tsvr wrote, handed out as the columns that they were made of."""

import dataclasses
import functools

import numpy as np

from stream.formats.spectra import CHANNEL, SPECTRA, stored_channels
from stream.readers.containers.arrays.catalogue import CataloguedContainer
from stream.readers.containers.container import Container, Variable, refuse_too_many
from thinning.observations import DIMENSION


def with_channels_apart(container: Container, max_observations: int) -> Container:
    """The container itself, unless it lists spectra."""
    has_spectra = container.family == "netcdf" and SPECTRA in container.attributes
    return _ChannelsApart(container, max_observations) if has_spectra else container


class _ChannelsApart(CataloguedContainer):
    def __init__(self, stored: Container, max_observations: int) -> None:
        self.kind, self.attributes, self.path = stored.kind, stored.attributes, stored.path
        self._stored = {name: variable for name in stored.names() if (variable := stored.get(name))}
        self._loaded: dict[str, np.ndarray] = {}
        for variable in self._stored.values():
            refuse_too_many(variable.sizes.get(CHANNEL, 0), max_observations)
        described = {name: (variable.sizes, variable.attributes) for name, variable in self._stored.items()}
        self._channels = stored_channels(stored.attributes[SPECTRA], described, self._by_channel)
        others = [name for name, variable in self._stored.items() if CHANNEL not in variable.sizes]
        super().__init__({name: functools.partial(self._describe, name) for name in (*others, *self._channels)})

    def _by_channel(self, name: str) -> np.ndarray:
        if name not in self._loaded:
            variable = self._stored[name]
            values = variable.load((slice(None),) * len(variable.sizes))
            self._loaded[name] = np.ascontiguousarray((values if variable.words is None else variable.words[values]).T)
        return self._loaded[name]

    def _describe(self, name: str) -> Variable:
        if name not in self._channels:
            return self._stored[name]
        spectrum, place, attributes = self._channels[name]
        return dataclasses.replace(
            self._stored[spectrum],
            name=name,
            sizes={DIMENSION: self._stored[spectrum].sizes[DIMENSION]},
            attributes=attributes,
            load=lambda index: self._by_channel(spectrum)[place][index],
        )
