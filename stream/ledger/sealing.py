"""Keeping signed URLs across a restart, without putting their secrets into the ledger.

Such a URL is *sealed*: encrypted with a key that lies in a file of its own, which only its owner can read. So the
ledger, or a copy of the output folder that anyone else makes, gives away nothing.
"""

import contextlib
import os
import secrets
from pathlib import Path
from typing import Any

from stream.formats.publish import publishing
from stream.formats.secret_urls import SecretUrl, lacks_secret
from stream.ledger import folder
from stream.ledger.ledger import Ledger, original_path
from stream.ledger.tasks import OutputError

_KEY_BYTES = 64


def seal(root: Path, text: str) -> str:
    """Encrypt text with the key of an output folder, which is made on first use. Equal texts give equal results."""
    path = root / folder.KEY
    try:
        if not path.exists() or path.stat().st_size != _KEY_BYTES:
            with publishing(path) as temporary:
                temporary.touch(mode=0o600)
                temporary.write_bytes(secrets.token_bytes(_KEY_BYTES))
        return _cipher(root).encrypt(os.fsencode(text), None).hex()
    except OSError as error:
        raise OutputError(error.errno, error.strerror, str(path)) from None


def unseal(root: Path, sealed: str) -> str | None:
    """The text that was sealed, or None if its key is gone."""
    from cryptography.exceptions import InvalidTag

    with contextlib.suppress(OSError, ValueError, InvalidTag):
        return os.fsdecode(_cipher(root).decrypt(bytes.fromhex(sealed), None))
    return None


def keep_address(ledger: Ledger, path: str) -> None:
    """Within a transaction: if an input is a signed URL, keep its whole address for as long as the input has a row."""
    if isinstance(path, SecretUrl):
        ledger.insert("addresses", path=path, sealed=seal(ledger.root, path.address))


def path_to_open(ledger: Ledger, stored: str) -> str:
    """The path by which to open an input whose path comes from the ledger."""
    sealed = lacks_secret(stored) and ledger.value("SELECT sealed FROM addresses WHERE path = ?", stored)
    address = sealed and unseal(ledger.root, sealed)
    return SecretUrl(address) if address else original_path(stored)


def _cipher(root: Path) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV((root / folder.KEY).read_bytes())
