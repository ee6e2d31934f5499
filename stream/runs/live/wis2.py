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
from stream.feeds.wis2.download import download, origin
from stream.feeds.wis2.hosts import Hosts
from stream.feeds.wis2.messages import Notice, read_notice
from stream.feeds.wis2.subscription import Broker, Delivery, Subscription
from stream.formats.publish import sync, temporary_path
from stream.ledger import folder
from stream.ledger.books.notices import Attempt, NoticeBook
from stream.ledger.tasks import OutputError
from stream.runs.driver import Driver
from stream.runs.live.feed import Feed, note_reach

log = logging.getLogger(__name__)

DOWNLOADS = f"{folder.STATE}/wis2"
_AT_ONCE = 8  # downloads
_AHEAD = 100  # granules that may wait on disk for a worker
_CACHED = 86_400.0  # seconds for which caches keep data, and so for which a link is tried
_LONGEST_DELAY = 3600.0
_REMEMBERED = 7 * 86_400.0  # seconds for which a late copy of a message is recognised


@dataclass
class _Download:
    attempt: Attempt
    temporary: Path
    future: Future = field(default_factory=Future)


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
        self._unrecorded: list[tuple[Delivery, Notice | None]] = []
        self._downloads: dict[str, _Download] = {}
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

    def poll(self) -> list[Source]:
        note_reach(self._driver.tally, self._subscription.trouble)
        self._record_messages()
        try:
            self._finish_downloads()
            self._withdraw_deleted()
            sources = self._fetched()
        except OSError as error:
            raise OutputError(error.errno, error.strerror, error.filename) from None
        self._start_downloads()
        self.pending = self._book.count_due()
        return sources

    def tidy(self) -> None:
        with self._ledger.transaction():
            self._book.forget(time.time() - _REMEMBERED)
        in_use = {self._path(name).parent for name in (*self._book.names("fetched"), *self._book.names("unreadable"))}
        for place in set((self._ledger.root / DOWNLOADS).glob("*")) - in_use:
            shutil.rmtree(place, ignore_errors=True)

    def _record_messages(self) -> None:
        self._unrecorded += [(delivery, self._read(delivery)) for delivery in self._subscription.take()]
        with self._ledger.transaction():
            for _, notice in self._unrecorded:
                if notice:
                    self._book.enter(notice)
        self._subscription.acknowledge(delivery for delivery, _ in self._unrecorded)
        self._unrecorded = []

    def _read(self, delivery: Delivery) -> Notice | None:
        try:
            notice = read_notice(delivery.topic, delivery.payload)
        except DataError as error:
            log.error("ignored", extra={"topic": delivery.topic, "reason": str(error)})
            return None
        return notice if self._names.wants(notice.name) or not notice.copies else None

    def _start_downloads(self) -> None:
        if len(self._downloads) >= _AT_ONCE or self._driver.backlog >= _AHEAD:
            return
        for attempt in self._book.due(_AT_ONCE):
            if attempt.name not in self._downloads and len(self._downloads) < _AT_ONCE:
                started = _Download(attempt, temporary_path(self._ledger.root / folder.STAGING / "download"))
                self._downloads[attempt.name] = started
                # A daemon thread, so that a slow server does not hold up a stop.
                threading.Thread(target=self._download, args=(started,), name="download", daemon=True).start()

    def _download(self, job: _Download) -> None:
        settings = self._driver.settings
        try:
            job.temporary.parent.mkdir(exist_ok=True)
            download(
                job.attempt.copy, job.temporary, self._hosts, settings.input.max_unpacked_mb, settings.feed.timeout
            )
            sync(job.temporary)
            job.future.set_result(None)
        except Exception as error:
            job.future.set_exception(error)

    def _finish_downloads(self) -> None:
        for job in [job for job in self._downloads.values() if job.future.done()]:
            del self._downloads[job.attempt.name]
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
            self._enter_failure(job.attempt, error)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        job.temporary.replace(path)
        with self._ledger.transaction():
            self._book.enter_fetched(job.attempt)
        log.info("downloaded", extra={"source": str(path), "link": origin(job.attempt.copy)})

    def _enter_failure(self, attempt: Attempt, error: Exception) -> None:
        """Wrong data get `feed.attempts` downloads, and a link that does not answer gets a day."""
        feed = self._driver.settings.feed
        may_recover = isinstance(error, ConnectionError) and time.time() < attempt.announced + _CACHED
        delay = min(max(feed.retry_delay, self.interval) * 2 ** min(attempt.number - 1, 20), _LONGEST_DELAY)
        again_at = time.time() + delay if may_recover or attempt.number < feed.attempts else None
        source = Source(str(self._path(attempt.name)), "")
        reason = f"{origin(attempt.copy)}: {error}"
        with self._ledger.transaction():
            self._book.schedule(attempt, again_at)
            attempts = None if self._book.has_untried_copy(attempt.name) else self._driver.inputs.fail(source, reason)
        if attempts is None:
            log.warning("trying another copy", extra={"source": source.path, "reason": reason})
        else:
            self._driver.tally.failure(source, DataError(reason), attempts)

    def _withdraw_deleted(self) -> None:
        for name in self._book.names("deleted"):
            shutil.rmtree(self._path(name).parent, ignore_errors=True)
            if not self._is_busy(name):
                self._driver.withdraw(str(self._path(name)))
                with self._ledger.transaction():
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
        return self._ledger.root / DOWNLOADS / name
