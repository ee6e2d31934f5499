import base64
import contextlib
import gzip
import hashlib
import os
import socket
import threading

import paramiko
import pytest

from kernelcore.errors import DataError
from stream.feeds.wis2.download import download, origin
from stream.feeds.wis2.hosts import Hosts, Nearness, nearness
from stream.feeds.wis2.messages import Copy
from tests.support.websites import serving

DATA = b"time,lat,lon,sst\n"
HERE = Hosts(broker="127.0.0.1")


@pytest.fixture
def site(tmp_path):
    (tmp_path / "a b::c").write_bytes(DATA)
    with serving(tmp_path) as server:
        yield server


@pytest.fixture
def fetch(tmp_path):
    def fetched(timeout=60, hosts=HERE, **copy):
        download(Copy(**copy), tmp_path / "fetched", hosts, 1, timeout)
        return (tmp_path / "fetched").read_bytes()

    return fetched


@pytest.mark.parametrize("method", ["sha256", "sha384", "sha512", "sha3-256", "sha3-384", "sha3-512"])
def test_a_digest_is_verified_in_base64_or_hexadecimal(site, fetch, method):
    right, wrong = (hashlib.new(method.replace("-", "_"), data).digest() for data in (DATA, b"other"))
    for spell in (lambda digest: base64.b64encode(digest).decode(), lambda digest: digest.hex().upper()):
        assert fetch(href=f"{site.url}/a b::c", integrity={"method": method, "value": spell(right)}) == DATA
        with pytest.raises(DataError, match="digest"):
            fetch(href=f"{site.url}/a%20b::c", integrity={"method": method, "value": spell(wrong)})


def test_data_inside_a_message_are_decoded(fetch):
    for encoding, value in [
        ("utf-8", DATA),
        ("base64", base64.b64encode(DATA)),
        ("gzip", base64.b64encode(gzip.compress(DATA))),
    ]:
        assert fetch(content={"encoding": encoding, "value": value}) == DATA
    with pytest.raises(DataError, match="decoded"):
        fetch(content={"encoding": "gzip", "value": base64.b64encode(DATA)})


def test_the_encoding_may_be_in_any_case_and_the_size_is_checked(fetch):
    packed = gzip.compress(DATA)
    for encoding, value in [("UTF-8", DATA), ("Base64", base64.encodebytes(DATA)), ("GZIP", base64.b64encode(packed))]:
        assert fetch(content={"encoding": encoding, "value": value, "size": len(DATA)}) == DATA
        for size in (0, len(DATA) - 1, len(DATA) + 1):
            with pytest.raises(DataError, match=f"{size} were announced"):
                fetch(content={"encoding": encoding, "value": value, "size": size})
    assert fetch(content={"encoding": "gzip", "value": base64.b64encode(packed), "size": len(packed)}) == DATA
    assert fetch(content={"encoding": "utf-8", "value": "°C", "size": 3}) == "°C".encode()


@pytest.mark.parametrize(("encoding", "reason"), [("latin-1", "another encoding"), ("base64", "decoded")])
def test_text_is_never_decoded_as_base64(fetch, encoding, reason):
    with pytest.raises(DataError, match=reason):
        fetch(content={"encoding": encoding, "value": "time,lat,lon,ss"})


def test_a_port_out_of_range_does_not_wrap_round(site, fetch):
    wrapped = f"http://127.0.0.1:{site.server_port + 65_536}/a%20b::c"
    site.answers["/moved"] = (302, {"Location": wrapped})
    for href in (wrapped, wrapped.replace("1:", "1%3A"), f"{site.url}/moved"):
        with pytest.raises(DataError, match="port"):
            fetch(href=href)
    assert site.requests == [("GET", "/moved")]


def test_too_much_and_too_little_are_refused(site, fetch, tmp_path):
    (tmp_path / "large").write_bytes(large := bytes(2 << 20))
    for copy in (
        {"href": f"{site.url}/large"},
        {"content": {"encoding": "gzip", "value": base64.b64encode(gzip.compress(large))}},
    ):
        with pytest.raises(DataError, match="max_unpacked_mb"):
            fetch(**copy)
    with pytest.raises(DataError, match="of the 100 bytes"):
        fetch(href=f"{site.url}/a b::c", length=100)
    site.answers["/cut"] = (200, {"Content-Length": "100"})
    with pytest.raises(ConnectionError, match="cut short"):
        fetch(href=f"{site.url}/cut")


def test_a_redirection_is_followed_but_never_to_a_local_file(site, fetch, tmp_path):
    site.answers["/moved"] = (302, {"Location": "/a%20b::c"})
    site.answers["/local"] = (302, {"Location": (tmp_path / "a b::c").as_uri()})
    assert fetch(href=f"{site.url}/moved") == DATA
    with pytest.raises(ConnectionError, match="not allowed"):
        fetch(href=f"{site.url}/local")


@pytest.fixture
def public_broker(monkeypatch):
    """A name that no resolver is asked about, and that so counts as public."""
    resolve = socket.getaddrinfo

    def resolve_others(host, *rest):
        if host == "broker.invalid":
            raise socket.gaierror
        return resolve(host, *rest)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_others)
    return "broker.invalid"


@pytest.mark.parametrize("scheme", ["http", "https", "ftp", "sftp"])
def test_a_public_broker_cannot_send_requests_to_this_machine(site, fetch, public_broker, scheme):
    for host in ("127.0.0.1", "LOCALHOST", "me:secret@127.0.0.1", *["127.0.0.%31"] * (scheme != "sftp")):
        with pytest.raises(DataError, match="inside your network"):
            fetch(href=f"{scheme}://{host}:{site.server_port}/a b::c", hosts=Hosts(public_broker))
    assert not site.requests


def test_a_trusted_host_is_fetched_from_but_cannot_redirect_to_another(site, fetch, public_broker):
    hosts = Hosts(public_broker, trusted=("127.0.0.1",))
    assert fetch(href=f"{site.url}/a b::c", hosts=hosts) == DATA
    site.answers["/moved"] = (302, {"Location": f"http://localhost:{site.server_port}/inside"})
    with pytest.raises(DataError, match="inside your network"):
        fetch(href=f"{site.url}/moved", hosts=hosts)
    assert ("GET", "/inside") not in site.requests


def test_addresses_are_ranked_by_how_far_inside_they_lie():
    addresses = {
        Nearness.PUBLIC: ["11.0.0.1", "2600::1"],
        Nearness.PRIVATE: ["10.1.2.3", "192.168.0.9", "100.64.0.1", "fd12::1", "::ffff:10.1.2.3"],
        Nearness.THIS_MACHINE: ["127.0.0.2", "::1", "0.0.0.0", "::ffff:127.0.0.1"],
        Nearness.LINK_LOCAL: ["169.254.0.7", "fe80::1%eth0"],
    }
    for expected, texts in addresses.items():
        assert set(map(nearness, texts)) == {expected}


def test_a_silent_server_is_given_up(fetch):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(ConnectionError, match="timed out"):
        fetch(href=f"http://127.0.0.1:{silent.getsockname()[1]}/a", timeout=0.05)


def test_the_secrets_of_a_link_are_not_repeated(site, fetch):
    with_login = site.url.replace("//", "//me:secret@")
    assert fetch(href=f"{with_login}/a b::c") == DATA
    site.answers["/moved"] = (302, {"Location": "s3://bucket/a?key=secret"})
    for href in (
        f"{with_login}/absent?key=secret",
        f"{site.url}/moved",
        "http://me:secret@127.0.0.1:port/",
        "sftp://me:secret@[/",
    ):
        with pytest.raises((ConnectionError, DataError)) as failure:
            fetch(href=href)
        assert "secret" not in f"{origin(Copy(href=href))} {failure.value}"


class _Account(paramiko.ServerInterface):
    def check_auth_password(self, *login):
        return paramiko.AUTH_SUCCESSFUL if login == ("me", "p@ss") else paramiko.AUTH_FAILED

    def check_channel_request(self, *_):
        return paramiko.OPEN_SUCCEEDED


class _Files(paramiko.SFTPServerInterface):
    def open(self, path, flags, _attributes):
        handle = paramiko.SFTPHandle(flags)
        handle.readfile = os.fdopen(os.open(path, os.O_RDONLY), "rb")
        return handle


def test_a_link_may_be_sftp(fetch, tmp_path):
    def answer(listener, stack):
        transport = stack.enter_context(paramiko.Transport(listener.accept()[0]))
        transport.add_server_key(paramiko.ECDSAKey.generate())
        transport.set_subsystem_handler("sftp", paramiko.SFTPServer, _Files)
        transport.start_server(server=_Account())

    (tmp_path / "a.csv").write_bytes(DATA)
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as stack:
        threading.Thread(target=answer, args=(listener, stack), daemon=True).start()
        assert fetch(href=f"sftp://me:p%40ss@127.0.0.1:{listener.getsockname()[1]}{tmp_path}/a.csv") == DATA
