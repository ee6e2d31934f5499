"""A feed of WIS2 messages. Each step is in the ledger before the next begins: announced, fetched, and thinned."""

import contextlib
import itertools
import logging
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from kernelcore.errors import DataError
from stream.feeds.names import Names
from stream.feeds.sources import Source, look_at
from stream.feeds.wis2 import slots
from stream.feeds.wis2.download import download, origin
from stream.feeds.wis2.hosts import Hosts
from stream.feeds.wis2.messages import Copy, read_notice
from stream.feeds.wis2.subscription import Broker, Delivery, Subscription
from stream.formats.publish import sync, temporary_path
from stream.ledger import folder
from stream.ledger.books.notices import Attempt, NoticeBook
from stream.ledger.tasks import OutputError
from stream.runs.driver import Driver
from stream.runs.live.feed import Feed, note_reach

log = logging.getLogger(__name__)

_PATIENCE = 3.0  # seconds for which a cache may send nothing before another copy is asked for too
_LISTENING = 0.002  # seconds for which each message keeps the daemon listening for more, in case it is of a burst
_LONGEST_LISTENING = 1.0
_WITHDRAWN_AT_ONCE = 500
_AHEAD = 100  # granules that may wait on disk for a worker
_CACHED = 86_400.0  # seconds for which caches keep data, and so for which a link is tried
_LONGEST_DELAY = 3600.0
_REMEMBERED = 7 * 86_400.0  # seconds for which a late copy of a message is recognised, if its data are not published


@dataclass(eq=False)
class _Download:
    attempt: Attempt
    copy: Copy
    temporary: Path
    future: Future = field(default_factory=Future)
    started: float = field(default_factory=time.monotonic)

    def rules_out(self, attempt: Attempt) -> bool:
        """Whether an attempt must wait for this one: it is the same, or at the same data while this makes progress."""
        if (attempt.name, attempt.version) != (self.attempt.name, self.attempt.version):
            return False
        if attempt.stored_copy == self.attempt.stored_copy or time.monotonic() < self.started + _PATIENCE:
            return True
        return self.temporary.exists() and self.temporary.stat().st_size > 0


class Wis2Feed(Feed):
    """Downloads into the output folder's own state, and deletes each download once it is thinned."""

    interval = 0.1
    needs_settling = False

    def __init__(self, subscription: Subscription, driver: Driver) -> None:
        self.name = subscription.broker.url
        self._subscription = subscription
        self._driver = driver
        self._ledger = driver.ledger
        self._book = NoticeBook(driver.ledger)
        self._names = Names(driver.settings.feed)
        self._hosts = Hosts(subscription.broker.host, driver.settings.feed.trusted_hosts)
        self._unrecorded: list[Delivery] = []
        self._downloads: list[_Download] = []
        with self._ledger.transaction():
            for name in self._book.names("unreadable"):  # a limit may have been raised since
                self._book.mark(name, "fetched")

    @classmethod
    @contextlib.contextmanager
    def open(cls, broker: Broker, driver: Driver) -> Iterator[Self]:
        """Subscribe under an id that belongs to the output folder, so that the next run takes the session over."""
        ledger = driver.ledger
        client_id = ledger.fact("wis2 client") or f"tsvr{secrets.token_hex(9)}"
        earlier_topics = ledger.fact("wis2 topics") or []
        with ledger.transaction():
            ledger.keep_fact("wis2 client", client_id)
            ledger.keep_fact("wis2 topics", sorted({*earlier_topics, *broker.topics}))
        with Subscription(broker, client_id, earlier_topics) as subscription:
            yield cls(subscription, driver)

    def listen(self) -> None:
        """Record messages and acknowledge them, and go on while they come fast: a broker queues only so many."""
        until = started = time.monotonic()
        while time.monotonic() < started + _LONGEST_LISTENING:
            self._unrecorded += self._subscription.take(wait=max(until - time.monotonic(), 0.0))
            if not self._unrecorded:
                return
            with self._ledger.transaction():
                ignored = [(each.topic, reason) for each in self._unrecorded if (reason := self._enter(each))]
            self._subscription.acknowledge(self._unrecorded)
            for topic, reason in ignored:
                log.error("ignored", extra={"topic": topic, "reason": reason})
            until += _LISTENING * len(self._unrecorded)
            self._unrecorded = []
            if time.monotonic() > until:
                return

    def poll(self) -> list[Source]:
        note_reach(self._driver.tally, self._subscription.trouble)
        try:
            self._finish_downloads()
            self._withdraw_deleted()
            sources = self._fetched()
            self._start_downloads()
        except OSError as error:
            raise OutputError(error.errno, error.strerror, error.filename) from None
        self.pending = self._book.count_due() + len(self._book.names("deleted", _WITHDRAWN_AT_ONCE))
        return sources

    def tidy(self) -> None:
        with self._ledger.transaction():
            self._book.forget(time.time() - _REMEMBERED)
        in_use = {self._path(name).parent for name in (*self._book.names("fetched"), *self._book.names("unreadable"))}
        for place in set((self._ledger.root / folder.DOWNLOADS).glob("*")) - in_use:
            shutil.rmtree(place, ignore_errors=True)

    def _enter(self, delivery: Delivery) -> str | None:
        """Put a message into the ledger, or give the reason why it is of no use."""
        try:
            notice = read_notice(delivery.topic, delivery.payload)
            if self._names.wants(notice.name) or not notice.copies:
                self._book.enter(notice)
        except DataError as error:
            return str(error)
        return None

    def _start_downloads(self) -> None:
        if self._driver.backlog >= _AHEAD:
            return
        # Some of a host's copies may be of data that are on their way already.
        for attempt in self._book.due(slots.PER_HOST + len(self._downloads)):
            running = [job.attempt.host for job in self._downloads]
            if not slots.has_slot(attempt.host, running) or any(job.rules_out(attempt) for job in self._downloads):
                continue
            if not (copy := self._book.copy_of(attempt)):
                self._enter_failure(attempt, attempt.host, DataError(f"its link is lost with {folder.KEY}"))
                continue
            started = _Download(attempt, copy, temporary_path(self._ledger.root / folder.STAGING / "download"))
            self._downloads.append(started)
            # A daemon thread, so that a slow server does not hold up a stop.
            threading.Thread(target=self._download, args=(started,), name="download", daemon=True).start()

    def _download(self, job: _Download) -> None:
        settings = self._driver.settings
        try:
            job.temporary.parent.mkdir(exist_ok=True)
            download(job.copy, job.temporary, self._hosts, settings.input.max_unpacked_mb, settings.feed.timeout)
            sync(job.temporary)
            job.future.set_result(None)
        except Exception as error:
            job.future.set_exception(error)

    def _finish_downloads(self) -> None:
        for job in [job for job in self._downloads if job.future.done()]:
            self._downloads.remove(job)
            try:
                if self._book.is_current(job.attempt):
                    self._enter_download(job)
            finally:
                job.temporary.unlink(missing_ok=True)

    def _enter_download(self, job: _Download) -> None:
        path = self._path(job.attempt.name)
        try:
            job.future.result()
        except (DataError, ConnectionError) as error:
            self._enter_failure(job.attempt, origin(job.copy), error)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        job.temporary.replace(path)
        with self._ledger.transaction():
            self._book.enter_fetched(job.attempt, is_verified=bool(job.copy.integrity))
        log.info("downloaded", extra={"source": str(path), "link": origin(job.copy)})

    def _enter_failure(self, attempt: Attempt, link: str, error: Exception) -> None:
        """Wrong data get `feed.attempts` downloads, and a link that does not answer gets a day."""
        feed = self._driver.settings.feed
        may_recover = isinstance(error, ConnectionError) and time.time() < attempt.announced + _CACHED
        delay = min(max(feed.retry_delay, self.interval) * 2 ** min(attempt.number - 1, 20), _LONGEST_DELAY)
        again_at = time.time() + delay if may_recover or attempt.number < feed.attempts else None
        source = Source(str(self._path(attempt.name)), "")
        reason = f"{link}: {error}"
        with self._ledger.transaction():
            self._book.schedule(attempt, again_at)
            attempts = None if self._book.has_untried_copy(attempt.name) else self._driver.inputs.fail(source, reason)
        if attempts is None:
            log.warning("trying another copy", extra={"source": source.path, "reason": reason})
        else:
            self._driver.tally.failure(source, DataError(reason), attempts)

    def _withdraw_deleted(self) -> None:
        deleted = self._book.names("deleted", _WITHDRAWN_AT_ONCE)
        for name in deleted:
            shutil.rmtree(self._path(name).parent, ignore_errors=True)
        if idle := list(itertools.filterfalse(self._is_busy, deleted)):
            self._driver.withdraw(*(str(self._path(name)) for name in idle))
            with self._ledger.transaction():
                for name in idle:
                    self._book.mark(name, "done")

    def _fetched(self) -> list[Source]:
        """The downloads that are still to be thinned. Those that are done or unreadable are marked so."""
        inputs = self._driver.inputs
        sources = []
        done = []
        with self._ledger.transaction():
            for name in itertools.filterfalse(self._is_busy, self._book.names("fetched")):
                source = look_at(str(self._path(name)))
                next_attempt = inputs.next_attempt(source)
                if not source.stamp:
                    self._book.want_again(name)
                elif inputs.is_done(source):
                    self._book.mark(name, "done")
                    done.append(name)
                elif next_attempt is None or (next_attempt and self._book.has_untried_copy(name)):
                    self._book.mark(name, "unreadable")
                else:
                    sources.append(source)
        for name in done:
            shutil.rmtree(self._path(name).parent, ignore_errors=True)
        return sources

    def _is_busy(self, name: str) -> bool:
        path = str(self._path(name))
        return self._driver.is_waiting(path) or path in self._driver.in_flight

    def _path(self, name: str) -> Path:
        return self._ledger.root / folder.DOWNLOADS / name
