"""Keeping a client connected. Dask's own cancels everything when it loses its scheduler, and then gives up."""

import contextlib
import json
import logging
import threading
import time
from pathlib import Path
from typing import Any

from distributed import Client, Security
from distributed.comm.core import FatalCommClosedError

from kernelcore.errors import UsageError
from stream.parallel.cluster import history, remote
from stream.parallel.cluster.errors import ClusterError
from stream.settings.cluster import ClusterSettings

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT = 5.0
_ANSWER_TIMEOUT = 30.0
_LONGEST_BACK_OFF = 5.0
_FORGET_EVERY = 60.0
_QUIET = 3.0  # seconds without workers before that is said


class Link:
    """A thread that connects, counts the workers, and connects again. Nobody else waits on a scheduler that is gone."""

    def __init__(self, settings: ClusterSettings, address: str | None, security: Security | None) -> None:
        self._scheduler_file = settings.scheduler_file
        self._address = address
        self._security = security
        self._first_timeout = min(settings.timeout or _CONNECT_TIMEOUT, _CONNECT_TIMEOUT)
        self.client: Client | None = None
        self.threads = 0  # of all the workers
        self.lack = f"no answer from the scheduler {address or settings.scheduler_file}"
        self.fault: ClusterError | None = None  # one that waiting will not cure
        self.last_usable = time.monotonic()
        self._forget_at = 0.0
        self.changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="link", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CONNECT_TIMEOUT)

    def _keep(self) -> None:
        delay = 0.1
        told = None
        while not self._closing.is_set():
            try:
                self._look()
                delay = 0.5 if self.threads else 0.1
                self.fault = None
            except Exception as error:
                self._drop(error)
                delay = min(2 * delay, _LONGEST_BACK_OFF)
            if self.threads:
                self.last_usable = time.monotonic()
                if told:
                    log.warning("the cluster has workers")
                told = None
            elif told != self.lack and not self.fault and time.monotonic() > self.last_usable + _QUIET:
                log.warning("waiting: %s", told := self.lack)
            with self.changed:
                self.changed.notify_all()
            self._closing.wait(delay)
        self._close_client()

    def _look(self) -> None:
        if self.client is None:
            self.client = self._connect()
        client = self.client
        if client.status != "running":
            raise ConnectionError("the connection was lost")
        facts = client.sync(client.scheduler.identity, n_workers=0, callback_timeout=_ANSWER_TIMEOUT)
        self.threads = facts["total_threads"]
        self.lack = f"the scheduler {facts['address']} has no workers"
        if time.monotonic() >= self._forget_at:
            self._forget_at = time.monotonic() + _FORGET_EVERY
            with contextlib.suppress(Exception):  # a scheduler without spans, or one that the next look finds gone
                client.run_on_scheduler(history.forget, callback_timeout=_ANSWER_TIMEOUT)

    def _connect(self) -> Client:
        address = self._address
        if self._scheduler_file:  # read anew, since a new scheduler has a new port; Dask would wait for it for ever
            address = json.loads(Path(self._scheduler_file).read_bytes())["address"]
        self._refuse_wrong_protocol(str(address))
        client = Client(address, security=self._security, timeout=self._first_timeout, set_as_default=False)
        try:
            _check_versions(client)
        except BaseException:
            client.close()
            raise
        return client

    def _refuse_wrong_protocol(self, address: str) -> None:
        """Dask would retry until the time is up, and then not say why."""
        security = self._security or Security()  # which reads Dask's own configuration
        if address.startswith("tls:") and not security.get_tls_config_for_role("client")["cert"]:
            raise ClusterError(f"the scheduler {address} needs credentials; name them in [cluster.tls]")
        if security.require_encryption and not address.startswith(("tls:", "wss:")):
            raise ClusterError(f"the scheduler {address} is not encrypted, and TLS was asked for; name a tls:// one")

    def _drop(self, error: Exception) -> None:
        place = self._address or self._scheduler_file
        if isinstance(error, ClusterError):
            self.fault = error
        elif isinstance(error, FatalCommClosedError | ImportError):
            self.fault = ClusterError(f"the scheduler {place} cannot be used: {error.__cause__ or error}")
        self.threads = 0
        self.lack = f"no answer from the scheduler {place}"
        self._close_client()

    def _close_client(self) -> None:
        client = self.client
        self.client = None
        if client:
            with contextlib.suppress(Exception):
                client.close(timeout=2)


def credentials(settings: ClusterSettings) -> Security | None:
    """The client's TLS credentials, or None if the settings name none."""
    if not (tls := settings.tls):
        return None
    security = Security(
        require_encryption=True, tls_ca_file=tls.ca_file, tls_client_cert=tls.cert, tls_client_key=tls.key
    )
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise UsageError(f"cluster.tls: cannot load {tls.ca_file}, {tls.cert} and their key: {error}") from None
    return security


def _check_versions(client: Client) -> None:
    def identity() -> str:
        """Nested, so that it is sent by value and runs where there is no tsvr."""
        try:
            from stream.parallel.cluster import remote
        except ImportError:
            return "not at all"
        return remote.identity()

    answers: dict[str, Any] = client.run(identity, on_error="ignore", callback_timeout=_ANSWER_TIMEOUT)
    for address, answer in answers.items():
        remote.refuse_other(remote.identity(), answer, f"the worker {address}")
