"""A folder served as one data set of the Hugging Face Hub, by a server that can fail now and then."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "0123456789abcdef0123456789abcdef01234567"
FAULTS = ("cut", "502", "429")


class HubServer(ThreadingHTTPServer):
    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.downloads = count(1)
        # Every download of this number fails. With 0, none does.
        self.fault_period = 0
        self.faults = 0
        self.bytes_sent = 0


class Handler(BaseHTTPRequestHandler):
    server: HubServer

    def do_GET(self) -> None:
        folder = self.server.folder
        path = unquote(urlsplit(self.path).path)
        with suppress(ConnectionError):
            if "/revision/" in path:
                self.answer(200, {}, json.dumps({"id": "owner/games", "sha": COMMIT}).encode())
            elif "/tree/" in path:
                files = (folder / path.partition(f"{COMMIT}/")[2]).rglob("*.parquet")
                entries = [
                    {
                        "type": "file",
                        "oid": "0",
                        "path": str(file.relative_to(folder)),
                        "size": file.stat().st_size,
                    }
                    for file in files
                ]
                self.answer(200, {}, json.dumps(entries).encode())
            elif "/resolve/" in path:
                self.answer(302, {"Location": "/storage/" + path.partition(f"{COMMIT}/")[2]}, b"")
            else:
                self.download(folder / path.removeprefix("/storage/"))

    def download(self, file: Path) -> None:
        server = self.server
        fault = None
        if server.fault_period and next(server.downloads) % server.fault_period == 0:
            fault = FAULTS[server.faults % len(FAULTS)]
            server.faults += 1
        if fault and fault != "cut":
            self.answer(int(fault), {"Retry-After": "1"} if fault == "429" else {}, b"")
            return
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with file.open("rb") as content:
            content.seek(first)
            body = content.read(last + 1 - first)
        extent = f"bytes {first}-{first + len(body) - 1}/{file.stat().st_size}"
        self.answer(206, {"Content-Range": extent}, body, is_cut=fault == "cut")

    def answer(self, status: int, headers: dict[str, str], body: bytes, is_cut: bool = False) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.server.bytes_sent += self.wfile.write(body[: len(body) // 2] if is_cut else body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def serving(folder: Path) -> Iterator[HubServer]:
    with HubServer(folder) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()
