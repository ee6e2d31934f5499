import contextlib
import functools
import http.server
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError
from stream.formats.urls import local_copy


class Handler(http.server.SimpleHTTPRequestHandler):
    """Like many a plain server it serves no ranges of bytes. Some names bring out other habits."""

    def send_head(self):
        return self.send_error(503) if "busy" in self.path else super().send_head()

    def send_header(self, keyword, value):
        if not (keyword == "Content-Length" and "unsized" in self.path):
            super().send_header(keyword, value)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("name", ["sized", "unsized"])
def test_a_large_file_is_copied_under_its_name_and_within_the_limit(tmp_path, name):
    (tmp_path / name).write_bytes(content := np.random.default_rng(0).bytes(7 << 20))
    with serving(tmp_path) as url:
        with local_copy(f"{url}/{name}?key=1", 8) as copy:
            assert (copy.name, copy.read_bytes() == content) == (name, True)
        assert not copy.exists()
        with pytest.raises(DataError, match="max_unpacked_mb"), local_copy(f"{url}/{name}", 6):
            pass


def test_only_a_server_that_says_so_has_no_such_file(tmp_path):
    with serving(tmp_path) as url:
        with pytest.raises(FileNotFoundError):
            stream.read(f"{url}/absent.nc")
        with pytest.raises(OSError, match=r"busy\.nc: 503"):
            stream.read(f"{url}/busy.nc")
    with pytest.raises(OSError, match=r"absent\.nc: Cannot connect"):
        stream.read(f"{url}/absent.nc")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_store_on_a_web_server(tmp_path, version):
    data = xr.Dataset({name: ("n", [1.0, 2.0]) for name in ("lat", "lon", "x")})
    data.to_zarr(tmp_path / "a.zarr", zarr_format=version)
    with serving(tmp_path) as url:
        assert stream.read(f"{url}/a.zarr")["x"].values.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("s3://bucket/a.nc", r"pip install 'tsvr\[s3\]'$"),
        ("zip://a.nc::s3://bucket/a.zip", r"pip install 'tsvr\[s3\]'$"),
        ("htp://127.0.0.1/a.nc", r"Protocol not known: htp$"),
    ],
)
def test_only_s3_is_blamed_on_its_extra(url, said):
    script = (
        f"import sys; sys.modules['s3fs'] = None; from stream.formats.urls import remote; remote({url!r}).__enter__()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.search(rf"UsageError: .*{said}", result.stderr)
