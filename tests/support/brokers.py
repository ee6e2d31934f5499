"""A real Mosquitto on loopback, and WIS2 messages to publish on it."""

import base64
import getpass
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import uuid
from pathlib import Path
from typing import Any, Self

import pytest
from paho.mqtt import publish

from tests.support.rig import free_port, wait_until

TOPIC = "cache/a/wis2/xx-test/data/core/weather/space-based-observations/metop-b/ascat"
TOPICS = ("+/a/wis2/+/data/core/#",)


class Mosquitto:
    """`lines` are added to its configuration."""

    def __init__(self, folder: Path, *lines: str) -> None:
        self._program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            pytest.skip("needs the broker mosquitto")
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._saved = folder / "mosquitto.db"
        self._configuration = folder / "mosquitto.conf"
        own = [f"listener {self.port} 127.0.0.1", f"user {getpass.getuser()}", "log_dest none"]
        saving = ["persistence true", f"persistence_location {folder}/"]
        lines = (*own, *saving, *(lines or ["allow_anonymous true"]))
        self._configuration.write_text("\n".join(lines) + "\n")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        self._process = subprocess.Popen([self._program, "-c", self._configuration])
        wait_until(self._is_listening, 20)

    def save(self) -> None:
        """Have the sessions written to disk, so that they outlast `kill`. Mosquitto does not at every message."""
        self._saved.unlink(missing_ok=True)
        self._process.send_signal(signal.SIGUSR1)
        wait_until(self._saved.exists, 20)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def publish(self, *payloads: str | bytes, topic: str = TOPIC) -> None:
        messages = [(topic, payload, 1, False) for payload in payloads]
        publish.multiple(messages, "127.0.0.1", self.port)

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))


def message(
    data_id: str, href: str, data: bytes | None = None, rel: str = "canonical", minute: int = 0, **properties: Any
) -> str:
    """A notification as the standard has it, with the digest of `data` if they are given."""
    if data is not None:
        properties["integrity"] = {
            "method": "sha512",
            "value": base64.b64encode(hashlib.sha512(data).digest()).decode(),
        }
    return json.dumps(
        {
            "id": str(uuid.uuid4()),
            "conformsTo": ["http://wis.wmo.int/spec/wnm/1/conf/core"],
            "type": "Feature",
            "geometry": None,
            "properties": {"data_id": data_id, "pubtime": f"2024-01-01T02:{minute:02}:00Z", "datetime": None}
            | properties,
            "links": [{"rel": "via", "href": "http://127.0.0.1/about"}, {"rel": rel, "href": href}],
        }
    )
