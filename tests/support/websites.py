"""A web server on loopback that serves a folder."""

import contextlib
import functools
import http.server
import threading
from collections.abc import Iterator
from pathlib import Path


class Website(http.server.ThreadingHTTPServer):
    """`requests` lists the method and path of each. `answers` gives, by path, a status and headers to send instead."""

    def __init__(self, folder: Path, port: int) -> None:
        super().__init__(("127.0.0.1", port), functools.partial(_Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[tuple[str, str]] = []
        self.answers: dict[str, tuple[int, dict[str, str]]] = {}


class _Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests.append((self.command, self.path))
        if self.path not in self.server.answers:
            return super().send_head()
        status, headers = self.server.answers[self.path]
        self.send_response(status)
        for header in ({"Content-Length": "0"} | headers).items():
            self.send_header(*header)
        self.end_headers()
        return None

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder: Path, port: int = 0) -> Iterator[Website]:
    with Website(folder, port) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
