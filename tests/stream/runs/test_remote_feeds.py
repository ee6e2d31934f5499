import os
import subprocess
import sys
import threading

import pytest

import stream
from tests.stream.runs.conftest import configured, watching
from tests.support.rig import contents, free_port, running, wait_until
from tests.support.websites import serving


def test_a_web_folder_is_replayed(granules, tmp_path):
    with serving(granules[0].parent) as site:
        done = stream.replay([f"{site.url}/{granules[0].name}?signed=1", f"{site.url}/*1.nc"], tmp_path / "web")
        assert stream.replay(site.url, tmp_path / "all", configured(feed_include=["*[01].nc"])).inputs == 2
    stream.replay(granules[:2], tmp_path / "local")
    assert not done.failed
    assert contents(tmp_path / "web") == contents(tmp_path / "all") == contents(tmp_path / "local")


def test_a_half_uploaded_web_file_is_taken_again_and_an_outage_is_told(granules, feed, output, tmp_path):
    whole = granules[0].read_bytes()
    (feed / granules[0].name).write_bytes(whole[:1000])
    port = free_port()
    with watching(f"http://127.0.0.1:{port}/feed", output, feed_attempts=1) as tally:
        assert "Cannot connect" in wait_until(lambda: tally.unlisted)
        with serving(tmp_path, port):
            wait_until(lambda: tally.events["failed"])
            assert not tally.unlisted
            (feed / granules[0].name).write_bytes(whole)
            wait_until(lambda: tally.events["thinned"])
        wait_until(lambda: tally.unlisted)
    stream.replay(granules[0], tmp_path / "local")
    assert contents(output) == contents(tmp_path / "local")


def test_s3_is_replayed_and_watched(granules, tmp_path, monkeypatch):
    endpoint = f"http://127.0.0.1:{free_port()}"
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    import s3fs

    server = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", endpoint.rpartition(":")[2]]
    with running(*server, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as moto:
        wait_until(lambda: b"Running on" in moto.stderr.readline())
        threading.Thread(target=moto.stderr.read, daemon=True).start()
        store = s3fs.S3FileSystem(key="dummy", secret="dummy", endpoint_url=endpoint, skip_instance_cache=True)
        store.mkdir("swaths")
        stream.write(stream.read(granules[0]).isel(obs=slice(None, None, 2)), tmp_path / "draft.nc")
        with watching("s3://swaths/day", tmp_path / "watched", feed_poll=0.2, cluster_workers=1) as tally:
            store.put_file(granules[2], "swaths/day/tmp/staged.nc")
            store.put_file(tmp_path / "draft.nc", f"swaths/day/{granules[0].name}")
            wait_until(lambda: tally.events["thinned"])
            store.put_file(granules[0], f"swaths/day/{granules[0].name}")
            wait_until(lambda: tally.events["reissued"], 30)
        assert not stream.replay("s3://swaths/day/*.nc", tmp_path / "replayed").failed
        assert stream.replay(f"s3://swaths/day/{granules[0].name}", tmp_path / "replayed").done_before == 1
        with pytest.raises(FileNotFoundError):
            stream.replay("s3://misspelt/day", tmp_path / "replayed")
        with watching("s3://later/day/*.nc", tmp_path / "glob", feed_poll=0.05) as tally:
            wait_until(lambda: tally.unlisted)
            store.mkdir("later")
            wait_until(lambda: not tally.unlisted)
            store.rmdir("later")
            wait_until(lambda: tally.unlisted)
    stream.replay(granules[0], tmp_path / "local")
    assert contents(tmp_path / "watched") == contents(tmp_path / "replayed") == contents(tmp_path / "local")
