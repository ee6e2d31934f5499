"""Which hosts a link may name. Whoever can publish a message must not get to send requests into the user's network."""

import enum
import ipaddress
import socket
from typing import NamedTuple

from kernelcore.errors import DataError


class Nearness(enum.IntEnum):
    """How far inside the user's network an address lies."""

    PUBLIC = 0
    PRIVATE = 1
    THIS_MACHINE = 2
    LINK_LOCAL = 3  # where cloud machines keep their credentials


def nearness(address: str) -> Nearness:
    """The nearness of an IP address, which is only looked at."""
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    if parsed.is_link_local:
        return Nearness.LINK_LOCAL
    if parsed.is_loopback or parsed.is_unspecified:
        return Nearness.THIS_MACHINE
    return Nearness.PUBLIC if parsed.is_global else Nearness.PRIVATE


class Hosts(NamedTuple):
    """A link may lead no nearer than the broker that sent it, unless the user trusts its host."""

    broker: str
    trusted: tuple[str, ...] = ()

    def check(self, host: str | None) -> None:
        """Raise a `DataError` if a link may not name this host."""
        if not host or host.lower() in map(str.lower, self.trusted):
            return
        if (near := _nearness_of_host(host)) and near > _nearness_of_host(self.broker):
            raise DataError(f"{host} is inside your network; if it is a cache of yours, add it to feed.trusted_hosts")


def _nearness_of_host(host: str) -> Nearness:
    """That of its nearest address. A name that is unknown here can be reached through a proxy only."""
    try:
        return max(nearness(str(address[0])) for *_, address in socket.getaddrinfo(host, None))
    except socket.gaierror:
        return Nearness.PUBLIC
