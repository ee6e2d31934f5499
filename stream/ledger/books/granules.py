"""The ledger's account of granules: what is new, what is a copy, and what a correction replaces."""

import hashlib
import json
import math
import re
import time
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from kernelcore.errors import DataError, UsageError
from stream.feeds.sources import Source
from stream.ledger.books.departures import enter_departures, remove_departures
from stream.ledger.books.expired import expired_at, has_expired
from stream.ledger.books.inputs import InputBook
from stream.ledger.books.windows import WindowBook
from stream.ledger.folder import GRANULES, PIECES, STATE
from stream.ledger.identity import Extent, without_gzip
from stream.ledger.ledger import Ledger, storable
from stream.ledger.sealing import path_to_open
from stream.ledger.tasks import Thinned
from stream.windows.calendar import time_label

_MAX_STEM_BYTES = 180
_NAMESAKES = 20  # how many of them a worker is told of
_TO_BE_REMADE = "(outdated OR stem IN (SELECT stem FROM losses))"


class GranuleEntry(NamedTuple):
    """What became of an input."""

    event: str  # thinned, reissued, remade or duplicate
    stem: str  # the name of its granule's output; empty if that has expired
    late: bool = False


class Loss(NamedTuple):
    """A file that is lost, and the input that it was made from."""

    file: str
    source: str


class ForecastUse(NamedTuple):
    """The forecast that an input was thinned with."""

    source: Source
    product: str
    extent: Extent
    files: list[Source]
    was_incomplete: bool


class _Granule(NamedTuple):
    """What is needed here of a row of the table `granules`."""

    stem: str
    path: str
    digest: str | None
    extent: str | None
    reissues: int
    precedence: int
    forecast: str | None
    without_forecast: bool
    outdated: bool
    is_to_be_remade: bool


class _Version(NamedTuple):
    """A content that has been thinned, and is to be entered."""

    source: Source
    digest: str
    thinned: Thinned
    extent: Extent

    @property
    def forecast(self) -> str | None:
        return None if self.thinned.forecast is None else json.dumps(self.thinned.forecast)


class GranuleBook:
    """Methods that write are called within a transaction."""

    def __init__(self, ledger: Ledger, inputs: InputBook, windows: WindowBook | None) -> None:
        self._ledger = ledger
        self._inputs = inputs
        self._windows = windows

    def known_digests(self, source: Source) -> frozenset[str]:
        """The contents that need no thinning, of those that a touched, moved or twice-sent file is likely to have.

        Each is given by its digest, or if it has expired by the start of that.
        """
        query = f"SELECT digest FROM granules WHERE name = ? AND NOT {_TO_BE_REMADE} ORDER BY rowid DESC LIMIT ?"
        known = set(self._ledger.column(query, without_gzip(source.name), _NAMESAKES))
        last = self._inputs.last_digest(source)
        if last and not self._ledger.value(f"SELECT 1 FROM granules WHERE digest = ? AND {_TO_BE_REMADE}", last):
            known.add(last)
        if start := expired_at(self._ledger, source.path):
            known.add(start)
        return frozenset(known)

    def name_used_until(self, source: Source) -> float:
        """The last time of observation of any granule that has been at this path."""
        last = self._ledger.value("SELECT max(last) FROM aliases WHERE path = ?", without_gzip(source.path))
        return -math.inf if last is None else last

    def forecasts_used(self, source: Source) -> dict[str, tuple[Source, ...]]:
        """The forecast files of the granules that this input may be making again, by the digest of the granule."""
        stems = (
            "SELECT stem FROM losses UNION SELECT stem FROM granules WHERE outdated AND digest = ?"
            " UNION SELECT stem FROM granules WHERE outdated AND name = ?"
        )
        query = f"SELECT digest, forecast FROM granules WHERE forecast NOT NULL AND stem IN ({stems})"
        rows = self._ledger.rows(query, self._inputs.last_digest(source), without_gzip(source.name))
        return {digest: tuple(Source(*file) for file in json.loads(files)) for digest, files in rows}

    def forecast_uses(self, sources: Iterable[Source]) -> list[ForecastUse]:
        """For each of these inputs that holds the latest version of a granule that needed a forecast, once for each."""
        query = (
            "SELECT stem, product, extent, forecast, without_forecast FROM sources JOIN granules USING (digest)"
            " WHERE sources.path = ? AND stamp = ? AND state IN ('thinned', 'duplicate')"
            " AND (forecast != '[]' OR without_forecast) AND forecast NOT NULL"
        )
        uses: dict[str, ForecastUse] = {}
        for source in sources:
            for stem, product, extent, forecast, was_incomplete in self._ledger.rows(query, *source):
                files = list(map(Source._make, json.loads(forecast)))
                uses.setdefault(stem, ForecastUse(source, product, Extent.from_json(extent), files, was_incomplete))
        return list(uses.values())

    def redo(self, source: Source) -> None:
        """Have an input thinned again, with the forecast that there is now."""
        digest = self._inputs.last_digest(source)
        self._ledger.rows("UPDATE granules SET outdated = 1, forecast = NULL WHERE digest = ?", digest)
        self._ledger.rows("UPDATE sources SET stamp = 'outdated' WHERE digest = ?", digest)

    def enter(self, source: Source, thinned: Thinned) -> GranuleEntry | None:
        """Enter a worker's result. None means that it stopped at a known digest, which is needed after all."""
        digest = next((each for each in thinned.digests if self._is_known(each)), thinned.digests[0])
        holder = self._granule("stem = (SELECT stem FROM versions WHERE digest = ?)", digest)
        last_digest = self._inputs.last_digest(source)
        if holder is None and self._is_known(digest):
            before = last_digest or expired_at(self._ledger, source.path)
            self._inputs.finish(source, digest, is_copy=not (before and digest.startswith(before)))
            return GranuleEntry("duplicate", "")
        # Only a path that held the latest version can take it back. Anywhere else, old content is a stale copy.
        is_taken_back = holder and holder.digest != digest and holder.digest == last_digest
        is_remade = holder and holder.digest == digest and holder.is_to_be_remade
        if holder and not (is_taken_back or is_remade):
            return self._enter_copy(source, digest, holder)
        if not thinned.extent:
            return None
        version = _Version(source, digest, thinned, thinned.extent)
        overlapped = self._overlapped(source, thinned.extent)
        replaced = [holder] if holder and is_remade else self._corrected_by(source, thinned.reach or thinned.extent)
        if replaced and replaced[0].digest in (digest, None):
            entry = self._enter_again(version, replaced[0])
        else:
            entry = self._enter_new(version, replaced, overlapped)
        self._inputs.finish(source, digest, is_copy=False)
        return entry

    def withdraw(self, path: str) -> list[str]:
        """Take out the granules of an input that its producer has deleted, and give their stems.

        A granule that another input holds too stays.
        """
        ledger = self._ledger
        stems = [granule.stem for granule in self._let_go(path)]
        ledger.rows("DELETE FROM sources WHERE path = ?", path)
        for stem in stems:
            self._remove_parts(stem)
            ledger.rows("DELETE FROM sources WHERE digest IN (SELECT digest FROM versions WHERE stem = ?)", stem)
            ledger.rows("DELETE FROM granules WHERE stem = ?", stem)
        return stems

    def lose(self, pieces: Iterable[str]) -> None:
        """Note that pieces are gone or damaged."""
        for piece in pieces:
            self._ledger.rows("INSERT OR IGNORE INTO lost SELECT piece FROM parts WHERE piece = ?", piece)

    def losses(self) -> list[Loss]:
        """The files of granules that are lost and have not been made again."""
        query = "SELECT file, path FROM losses CROSS JOIN granules USING (stem) ORDER BY file"
        return list(map(Loss._make, self._ledger.rows(query)))

    def inputs_of(self, loss: Loss) -> list[Source]:
        """The inputs that held the content of a lost file when they were last read."""
        query = (
            "SELECT sources.path, stamp FROM losses CROSS JOIN granules USING (stem) JOIN sources USING (digest)"
            " WHERE file = ?"
        )
        rows = self._ledger.rows(query, loss.file)
        return [Source(path_to_open(self._ledger, path), stamp) for path, stamp in rows]

    def _is_known(self, digest: str) -> bool:
        """Whether this content has been thinned. Its granule may have expired since."""
        query = "SELECT 1 FROM versions WHERE digest = ?1 UNION ALL SELECT 1 FROM sources WHERE digest = ?1 LIMIT 1"
        return bool(self._ledger.value(query, digest)) or has_expired(self._ledger, digest)

    def _granules(self, condition: str, *values: object) -> list[_Granule]:
        columns = ", ".join([*_Granule._fields[:-1], _TO_BE_REMADE])
        rows = self._ledger.rows(f"SELECT {columns} FROM granules WHERE {condition} ORDER BY rowid", *values)
        return list(map(_Granule._make, rows))

    def _granule(self, condition: str, *values: object) -> _Granule | None:
        return next(iter(self._granules(condition, *values)), None)

    def _namesakes_since(self, path: str, first: float) -> list[_Granule]:
        """The granules that have been at a path, but for those that ended before the time `first`."""
        condition = "stem IN (SELECT stem FROM aliases WHERE path = ? AND last >= ?)"
        return self._granules(condition, without_gzip(path), first)

    def _corrected_by(self, source: Source, reach: Extent) -> list[_Granule]:
        """The granules that new content at this path replaces: those that it covers, or that its producer withdraws."""
        if source.path.startswith(f"{self._ledger.root / STATE}/"):
            return self._let_go(source.path)  # a download, whose path stands for an id that its producer has updated
        namesakes = self._namesakes_since(source.path, reach.first if reach.stretches else math.inf)
        return [granule for granule in namesakes if self._is_covered(granule, reach)]

    def _let_go(self, path: str) -> list[_Granule]:
        """Part a path from those of its granules that another input holds too, and give the others."""
        ledger = self._ledger
        its_own = []
        for granule in self._namesakes_since(path, -math.inf):
            if other := ledger.value("SELECT path FROM sources WHERE digest = ? AND path != ?", granule.digest, path):
                ledger.rows("DELETE FROM aliases WHERE stem = ? AND path = ?", granule.stem, without_gzip(path))
                ledger.rows("UPDATE granules SET path = ? WHERE stem = ? AND path = ?", other, granule.stem, path)
            else:
                its_own.append(granule)
        return its_own

    def _is_covered(self, granule: _Granule, reach: Extent) -> bool:
        """Earlier formats recorded no places, and the first no times either. The granule's files then tell them."""
        extents = [Extent.from_json(granule.extent)] if granule.extent else []
        if not all(map(reach.covers, extents)):
            return False
        if extents and extents[0].cube_km:
            return True
        from stream.ledger.extents import extents_of_output

        parts = self._ledger.rows("SELECT file, piece FROM parts WHERE stem = ?", granule.stem)
        try:
            extents += extents_of_output(self._ledger.root, parts)
        except (OSError, DataError, UsageError):
            return False
        return bool(extents) and all(map(reach.covers, extents))

    def _enter_copy(self, source: Source, digest: str, holder: _Granule) -> GranuleEntry:
        """Enter an input that repeats a version of a granule. It can still correct what was at its path before."""
        late = False
        extent = Extent.from_json(holder.extent) if holder.extent else Extent([], is_empty=True)
        last_digest = self._inputs.last_digest(source)
        if digest == holder.digest != last_digest:
            overlapped = {granule.stem for granule in self._overlapped(source, extent)}
            corrected = [granule for granule in self._corrected_by(source, extent) if granule.stem != holder.stem]
            is_only_repacked = last_digest is None and holder.stem in overlapped  # as from a.nc to a.nc.gz
            if corrected or (overlapped - {holder.stem} and not is_only_repacked):
                late |= self._put_first(holder.stem)
            for granule in corrected:
                late |= self._merge(granule, holder.stem)
        self._ledger.insert("aliases", path=without_gzip(source.path), stem=holder.stem, last=extent.last)
        self._inputs.finish(source, digest, is_copy=holder.path != storable(source.path) or digest != holder.digest)
        return GranuleEntry("duplicate", holder.stem, late)

    def _enter_new(self, version: _Version, replaced: list[_Granule], overlapped: list[_Granule]) -> GranuleEntry:
        """Enter a new granule, or a correction, which takes the name of the first granule that it replaces.

        If it replaces any, or has times of the `overlapped` granules of its name, which stay, it is a revision.
        """
        thinned = version.thinned
        stem = replaced[0].stem if replaced else self._free_stem(version)
        late = self._store(
            stem,
            version,
            reissues=replaced[0].reissues + 1 if replaced else 0,
            precedence=self._next_precedence() if replaced or overlapped else 0,
        )
        for other in replaced[1:]:
            late |= self._merge(other, stem)
        observed = {} if thinned.middle is None else {"observed": thinned.middle}
        self._ledger.insert("products", name=thinned.product, published=time.time(), **observed)
        return GranuleEntry("reissued" if replaced else "thinned", stem, late)

    def _enter_again(self, version: _Version, granule: _Granule) -> GranuleEntry:
        """Enter a granule that was thinned again, because settings were added or one of its files was lost."""
        kept = {"reissues": granule.reissues, "precedence": granule.precedence}
        self._ledger.rows("INSERT OR IGNORE INTO products VALUES (?, ?, NULL)", version.thinned.product, time.time())
        if granule.forecast == version.forecast:
            kept["without_forecast"] = granule.without_forecast
            if not granule.outdated:
                # Whoever takes the output must not get a file a second time because another was lost.
                published = self._ledger.column(
                    "SELECT file FROM parts WHERE stem = ? AND file NOT IN lost", granule.stem
                )
                return GranuleEntry("remade", granule.stem, self._store(granule.stem, version, set(published), **kept))
        return GranuleEntry("thinned", granule.stem, self._store(granule.stem, version, (), **kept))

    def _store(self, stem: str, version: _Version, published: Collection[str] = (), **columns: int) -> bool:
        """Make a version the latest of a granule, and plan to publish those of its files that are not `published`.

        Returns whether it is too late for a window.
        """
        ledger = self._ledger
        source, digest, thinned, extent = version
        late = self._remove_parts(stem, but=published)
        row = {
            "path": source.path,
            "name": without_gzip(source.name),
            "digest": digest,
            "at": time.time(),
            "read": thinned.read,
            "kept": thinned.kept,
            "product": thinned.product,
            "extent": extent.to_json(),
            "forecast": version.forecast,
            "without_forecast": bool(thinned.forecast_fault),
            "background_ignored": bool(thinned.background_ignored),
        }
        ledger.insert("granules", stem=stem, late=False, outdated=False, **row | columns)
        enter_departures(ledger, stem, thinned.product, thinned.departures)
        ledger.insert("versions", digest=digest, stem=stem)
        ledger.insert("aliases", path=without_gzip(source.path), stem=stem, last=extent.last)
        ledger.rows("UPDATE aliases SET last = ? WHERE stem = ?", extent.last, stem)
        late |= self._add_parts(stem, digest, thinned, but=published)
        ledger.rows("UPDATE granules SET late = ? WHERE stem = ?", late, stem)
        return late

    def _overlapped(self, source: Source, extent: Extent) -> list[_Granule]:
        """The granules that have been at this path, and may have some of these times."""
        namesakes = self._namesakes_since(source.path, extent.first) if extent.stretches else []
        return [each for each in namesakes if not each.extent or Extent.from_json(each.extent).first <= extent.last]

    def _next_precedence(self) -> int:
        """The precedence of a new revision. One count serves all names, since a window compares granules of any."""
        return 1 + (self._ledger.value("SELECT max(precedence) FROM granules WHERE precedence > 0") or 0)

    def _put_first(self, stem: str) -> bool:
        """Make a granule the latest revision. Returns whether that is too late for a window."""
        self._ledger.rows("UPDATE granules SET precedence = ? WHERE stem = ?", self._next_precedence(), stem)
        return self._windows.note_change(stem) if self._windows else False

    def _merge(self, corrected: _Granule, stem: str) -> bool:
        """Make a granule an earlier version of another. Returns whether that is too late for a window."""
        ledger = self._ledger
        late = self._remove_parts(corrected.stem)
        ledger.rows("UPDATE versions SET stem = ? WHERE stem = ?", stem, corrected.stem)
        ledger.rows("UPDATE OR IGNORE aliases SET stem = ? WHERE stem = ?", stem, corrected.stem)
        ledger.rows("DELETE FROM granules WHERE stem = ?", corrected.stem)
        return late

    def _add_parts(self, stem: str, digest: str, thinned: Thinned, but: Collection[str]) -> bool:
        """Plan to publish a granule's files, except those in `but`. Returns whether it is too late for a window."""
        late = False
        for part in thinned.parts:
            file = f"{GRANULES}/{stem}{part.label}{thinned.suffix}"
            piece = part.piece and f"{PIECES}/{digest[:32]}{part.label}.npz"
            self._ledger.insert("parts", file=file, stem=stem, piece=piece)
            if file not in but:
                self._ledger.plan_move(part.temporary, file)
            if self._windows and thinned.series and part.piece and piece:
                self._ledger.plan_move(part.piece, piece)
                late |= self._windows.add(thinned.series, file, part)
        return late

    def _remove_parts(self, stem: str, but: Collection[str] = ()) -> bool:
        """Take a granule out of its windows, and plan to remove its files. Returns whether that is too late for one."""
        late = self._windows.note_change(stem) if self._windows else False
        for files in self._ledger.rows("SELECT file, piece FROM parts WHERE stem = ?", stem):
            for file in files:
                if file and file not in but:
                    self._ledger.plan_removal(file)
        self._ledger.rows("DELETE FROM parts WHERE stem = ?", stem)
        remove_departures(self._ledger, stem)
        return late

    def _free_stem(self, version: _Version) -> str:
        """A name for a new granule's output that no other granule has."""
        taken = "SELECT 1 FROM granules WHERE stem = ?"
        return next(
            stem
            for stem in self._stems(version.source, version.digest, version.extent)
            if not self._ledger.value(taken, stem)
        )

    def _stems(self, source: Source, digest: str, extent: Extent) -> Iterator[str]:
        """The input's name without its ending: plain, with its time if the name is reused, or with a mark."""
        plain = re.sub(r"(\.[a-z]\w{0,6})?(\.gz)?$", "", source.name, flags=re.IGNORECASE, count=1)
        plain = plain.encode(errors="ignore")[:_MAX_STEM_BYTES].decode(errors="ignore").lstrip(".") or "granule"
        is_reused = (
            self._inputs.last_digest(source)
            or self._ledger.value("SELECT 1 FROM aliases WHERE path = ?", without_gzip(source.path))
            or expired_at(self._ledger, source.path)
        )
        # The time comes after a hyphen, since an underscore and a time name a chunk.
        yield f"{plain}-{time_label(extent.first)}" if is_reused and extent.stretches else plain
        mark = digest if is_reused else storable(source.path)
        while True:
            mark = hashlib.sha256(mark.encode()).hexdigest()
            yield f"{plain}-{mark[:8]}"
