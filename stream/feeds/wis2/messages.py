"""Reading a WIS2 notification message. Whoever may publish on the broker wrote it, so nothing in it is trusted."""

import datetime as dt
import hashlib
import re
import urllib.parse
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from kernelcore.errors import DataError
from stream.formats.urls import is_url, url_name

MAX_BYTES = 65_536  # eight times what the standard allows
RELATIONS = ("canonical", "update", "deletion")  # of a link: new data, a correction, or a withdrawal
_SCHEME = re.compile("(https?|s?ftp)://", re.IGNORECASE)
_MAX_NAME = 120
_IN_ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class Integrity(BaseModel):
    """The digest of the data, in base64 or hexadecimal."""

    method: Annotated[Literal["sha256", "sha384", "sha512", "sha3-256", "sha3-384", "sha3-512", "md5"], _IN_ANY_CASE]
    value: str


class Content(BaseModel):
    """Small data that travel inside the message."""

    encoding: Annotated[str, _IN_ANY_CASE]
    value: str
    size: int | None = None  # in bytes


class Copy(BaseModel):
    """One way to get the data, by a link or from the message itself, and what they must turn out to be."""

    href: str | None = None
    content: Content | None = None
    integrity: Integrity | None = None
    length: int | None = None

    @property
    def host(self) -> str:
        """The server's name and port. It is empty for data inside the message, and for a link that is not valid."""
        try:
            return server_of(self.href or "")
        except DataError:
            return ""


class Version(NamedTuple):
    """Of two versions of the same data, the greater holds."""

    published: float  # in seconds since 1970
    relation: int  # its place in RELATIONS


class Notice(NamedTuple):
    """What a message says."""

    name: str  # FOLDER/FILE, both made here and safe; the same for every version and copy of the data
    version: Version
    copies: list[Copy]  # none for a deletion
    dataset: str  # the `metadata_id`, which is optional
    plain_name: str  # the name that the data would have if the message stated no dataset

    @property
    def is_new_data(self) -> bool:
        """False for an update or a deletion, which is about data that were announced before."""
        return RELATIONS[self.version.relation] == "canonical"


class _Link(BaseModel):
    href: str = ""
    rel: Annotated[str | None, _IN_ANY_CASE] = None
    length: int | None = None


class _Properties(BaseModel):
    data_id: str = Field(min_length=1)
    metadata_id: str | None = None
    pubtime: dt.datetime
    integrity: Integrity | None = None
    content: Content | None = None


class _Message(BaseModel):
    properties: _Properties
    links: list[_Link]


def read_notice(topic: str, payload: bytes) -> Notice:
    """Raises a `DataError` that quotes nothing of a bad message, since a link may hold a password."""
    if len(payload) > MAX_BYTES:
        raise DataError(f"the message is longer than {MAX_BYTES:,} bytes")
    try:
        message = _Message.model_validate_json(payload)
    except ValidationError as error:
        first = error.errors()[0]
        raise DataError(f"{'.'.join(map(str, first['loc'])) or 'the message'}: {first['msg']}") from None
    relations = [RELATIONS.index(link.rel) for link in message.links if link.rel in RELATIONS]
    if not relations:
        raise DataError("the message has no canonical, update or deletion link")
    facts = message.properties
    version = Version(facts.pubtime.replace(tzinfo=facts.pubtime.tzinfo or dt.UTC).timestamp(), max(relations))
    copies = _copies(message, RELATIONS[version.relation])
    dataset = facts.metadata_id or ""
    plain_name = _local_name(topic.partition("/")[2], facts.data_id)  # the first level, origin or cache, does not count
    # With the centre that published it, so that no centre can change the data of another.
    name = _local_name(f"{topic.split('/')[3:4]}\0{dataset}", facts.data_id) if dataset else plain_name
    return Notice(name, version, copies, dataset, plain_name)


def server_of(href: str) -> str:
    """The host that a link names, with its port if it has one. Raises a `DataError` if either is not valid."""
    try:
        link = urllib.parse.urlsplit(href)
        if not link.hostname or link.port == 0:
            raise ValueError
    except ValueError:
        raise DataError("the link needs a host, and a port from 1 to 65535 or none") from None
    return f"{link.hostname}:{link.port}" if link.port else link.hostname


def _copies(message: _Message, relation: str) -> list[Copy]:
    """A bad link is passed over if there is another way to get the data."""
    if relation == "deletion":
        return []
    facts = message.properties
    copies = [Copy(content=facts.content, integrity=facts.integrity)] if facts.content else []
    faults = []
    for link in (link for link in message.links if link.rel == relation):
        try:
            if not _SCHEME.match(link.href):
                raise DataError("the link is not HTTP, HTTPS, FTP or SFTP")
            server_of(link.href)
            copies.append(Copy(href=link.href, integrity=facts.integrity, length=link.length))
        except DataError as fault:
            faults.append(fault)
    if not copies:
        raise faults[0]
    return copies


def _local_name(scope: str, data_id: str) -> str:
    """A `data_id` is unique only within a scope: its dataset, or its topic if no dataset is stated."""
    folder = hashlib.sha256(f"{scope}\0{data_id}".encode()).hexdigest()[:24]
    last_part = url_name(data_id) if is_url(data_id) else data_id.rstrip("/").rpartition("/")[2]
    file = re.sub(r"[^\w.,+=-]", "_", last_part, flags=re.ASCII)
    return f"{folder}/{file[-_MAX_NAME:].lstrip('.-') or 'granule'}"
