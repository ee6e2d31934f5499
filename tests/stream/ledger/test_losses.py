import errno
import os
import shutil
from pathlib import Path

import pytest

import stream
from kernelcore.errors import UsageError
from stream.formats.publish import move_into_place, temporary_path
from stream.ledger.lock import FolderLock
from stream.ledger.opening import open_folder
from tests.stream.ledger.conftest import EVERY_ROW
from tests.stream.runs.conftest import configured, watching
from tests.support.rig import contents, published, wait_until
from tests.support.runs import table, values_in

ONE, TWO = "2024-01-01T01:00:00", "2024-01-01T02:00:00"


def test_granules_and_windows_may_be_taken_away_before_every_rename(replay, feed, output, tmp_path, monkeypatch):
    def take_then_move(finished, target):
        for name in ("granules", "windows"):
            if (output / name).exists():
                shutil.copytree(output / name, tmp_path / name, dirs_exist_ok=True)
                shutil.rmtree(output / name)
        return move_into_place(finished, target)

    for value in range(3):
        (feed / f"{value}.csv").write_text(table(ONE, value, lat=10 * value))
    monkeypatch.setattr("stream.ledger.ledger.move_into_place", take_then_move)
    assert replay().events["thinned"] == 3
    assert values_in(tmp_path / "granules") == values_in(output / "windows") == {0: 12, 1: 12, 2: 12}


def test_granules_may_be_on_another_file_system(tmp_path, monkeypatch):
    def replace(source, target):
        if source.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        os.replace(source, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "replace", replace)
    (tmp_path / "finished").write_text("rows")
    assert move_into_place(tmp_path / "finished", tmp_path / "mounted/a.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.rglob("*") if path.is_file()] == [("a.csv", "rows")]


@pytest.mark.parametrize("harm", ["deleted", "cut short", "whole folder"])
def test_a_lost_piece_is_made_again_and_its_granule_is_not_delivered_twice(replay, feed, output, harm):
    (feed / "a.csv").write_text(table(ONE, 10))
    replay()
    (output / "granules/a.csv").unlink()
    (piece,) = output.glob(f".tsvr/pieces/{'?' * 32}.npz")
    if harm == "cut short":
        piece.write_bytes(piece.read_bytes()[:-100])
    else:
        piece.unlink() if harm == "deleted" else shutil.rmtree(piece.parent)
    (feed / "b.csv").write_text(table(TWO, 20))
    assert replay(feed / "b.csv").events["remade"] == 1
    assert values_in(output / "windows") == {10: 12, 20: 12}
    assert published(output) == ["b.csv"]


def test_a_lost_piece_without_its_input_is_named_until_the_input_is_back(replay, feed, output, caplog):
    (feed / "a.csv").write_text(table(ONE, 10))
    replay()
    (piece,) = output.glob(f".tsvr/pieces/{'?' * 32}.npz")
    piece.unlink()
    (feed / "a.csv").write_text(table(TWO, 20))
    assert replay().events["lost"] == 1
    (named,) = (record for record in caplog.records if record.message == "lost")
    assert stream.status(output)["lost"] == [{"file": f".tsvr/pieces/{piece.name}", "source": str(feed / "a.csv")}]
    assert (named.source, piece.name in named.reason) == (str(feed / "a.csv"), True)
    assert values_in(output / "windows") == {20: 12}
    (feed / "found.csv").write_text(table(ONE, 10))
    replay()
    assert values_in(output / "windows") == {10: 12, 20: 12}
    assert not stream.status(output)["lost"]


@pytest.mark.parametrize("is_daemon", [False, True])
def test_windows_that_are_added_after_an_input_has_left_are_said_to_lack_it(replay, feed, output, caplog, is_daemon):
    for name, when, value in (("a.csv", ONE, 10), ("b.csv", TWO, 20)):
        (feed / name).write_text(table(when, value))
    replay(windows_length=None)
    (feed / "a.csv").unlink()
    if is_daemon:
        with watching(feed, output, **EVERY_ROW) as tally:
            wait_until(lambda: tally.not_in_windows)
    else:
        assert replay().not_in_windows == 1
    named = [record.source for record in caplog.records if record.message == "not in the windows"]
    assert named == stream.status(output)["not_in_windows"] == [str(feed / "a.csv")]
    (feed / "found.csv").write_text(table(ONE, 10))
    assert not replay().not_in_windows
    assert values_in(output / "windows") == {10: 12, 20: 12}


def test_a_crash_between_the_ledger_and_the_rename_is_made_good(granules, tmp_path, output, monkeypatch, in_process):
    def crash(*_):
        raise KeyboardInterrupt

    settings = configured(windows_length="6min")
    stream.replay(granules[0], tmp_path / "expected", settings)
    with monkeypatch.context() as patch:
        patch.setattr("stream.ledger.ledger.move_into_place", crash)
        with pytest.raises(KeyboardInterrupt):
            stream.replay(granules[0], output, settings)
    assert not published(output)
    assert stream.replay(granules[0], output, settings).done_before == 1
    assert contents(output) == contents(tmp_path / "expected")


def test_a_ledger_in_the_feed_is_no_input_and_only_our_own_temporaries_are_swept(replay, feed, output):
    (feed / "a.csv").write_text(table(ONE))
    replay(feed_state_dir=str(feed))
    ours = temporary_path(output / ".tsvr/staging/part")
    theirs = output / "granules/.a.nc.tmp"
    ours.touch()
    theirs.touch()
    assert replay().inputs == 1
    assert (ours.exists(), theirs.exists()) == (False, True)


def test_a_folder_takes_one_process_even_if_its_lock_file_is_deleted(replay, feed, output):
    (feed / "a.csv").write_text(table(ONE))
    with open_folder(output, configured()) as held:
        (output / ".tsvr/lock").unlink()
        assert stream.status(output)["running"]
        with pytest.raises(UsageError, match="another tsvr"):
            replay()
        held.lock.renew()
        assert (output / ".tsvr/lock").exists()
    assert not stream.status(output)["running"]


def test_where_folders_cannot_be_locked_the_process_that_lost_its_lock_file_gives_way(output, monkeypatch):
    monkeypatch.setattr(FolderLock, "_lock_state_folder", lambda *_: None)
    (output / ".tsvr").mkdir(parents=True)
    with FolderLock(output) as first:
        (output / ".tsvr/lock").unlink()
        with FolderLock(output), pytest.raises(UsageError, match="another tsvr"):
            first.renew()


def test_a_file_that_failed_on_a_limit_is_tried_again_once_the_limit_is_raised(feed, output, in_process):
    (feed / "a.csv").write_text(table(ONE))
    with watching(feed, output, input_max_observations=5, feed_attempts=1) as tally:
        wait_until(lambda: tally.events["failed"])
    with watching(feed, output, input_max_observations=500, feed_attempts=1) as tally:
        wait_until(lambda: tally.events["thinned"])
    assert not stream.status(output)["failures"]
