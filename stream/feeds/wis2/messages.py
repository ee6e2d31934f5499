"""Reading a WIS2 notification message. Whoever may publish on the broker wrote it, so nothing in it is trusted."""

import datetime as dt
import hashlib
import re
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from kernelcore.errors import DataError

MAX_BYTES = 65_536  # eight times what the standard allows
RELATIONS = ("canonical", "update", "deletion")  # of a link: new data, a correction, or a withdrawal
_SCHEME = re.compile("(https?|s?ftp)://", re.IGNORECASE)
_MAX_NAME = 120


class Integrity(BaseModel):
    """The digest of the data, in base64 or hexadecimal."""

    method: Literal["sha256", "sha384", "sha512", "sha3-256", "sha3-384", "sha3-512", "md5"]
    value: str


class Content(BaseModel):
    """Small data that travel inside the message."""

    encoding: str
    value: str


class Copy(BaseModel):
    """One way to get the data, by a link or from the message itself, and what they must turn out to be."""

    href: str | None = None
    content: Content | None = None
    integrity: Integrity | None = None
    length: int | None = None


class Version(NamedTuple):
    """Of two versions of the same data, the greater holds."""

    published: float  # in seconds since 1970
    relation: int  # its place in RELATIONS


class Notice(NamedTuple):
    """What a message says."""

    name: str  # FOLDER/FILE, both made here and safe; the same for every version and copy of the data
    version: Version
    copies: list[Copy]  # none for a deletion


class _Link(BaseModel):
    href: str = ""
    rel: str | None = None
    length: int | None = None


class _Properties(BaseModel):
    data_id: str = Field(min_length=1)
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
    return Notice(_local_name(topic, facts.data_id), version, _copies(message, RELATIONS[version.relation]))


def _copies(message: _Message, relation: str) -> list[Copy]:
    if relation == "deletion":
        return []
    facts = message.properties
    links = [link for link in message.links if link.rel == relation and _SCHEME.match(link.href)]
    if not links:
        raise DataError("the link is not HTTP, HTTPS, FTP or SFTP")
    inline = [Copy(content=facts.content, integrity=facts.integrity)] if facts.content else []
    return inline + [Copy(href=link.href, integrity=facts.integrity, length=link.length) for link in links]


def _local_name(topic: str, data_id: str) -> str:
    """A `data_id` is unique only within its dataset, which the topic tells after its first level, origin or cache."""
    folder = hashlib.sha256(f"{topic.partition('/')[2]}\0{data_id}".encode()).hexdigest()[:24]
    file = re.sub(r"[^\w.,+=-]", "_", data_id.rstrip("/").rpartition("/")[2], flags=re.ASCII)
    return f"{folder}/{file[-_MAX_NAME:].lstrip('.-') or 'granule'}"
