"""Headless Chromium, and a file host for it on this machine."""

import json
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ..herd import running

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
]


class Files(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        # An isolated page has a clock that is exact to 5 microseconds.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def hosted(folder: Path) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Chromium:
    def __init__(self, port: int) -> None:
        self.port = port
        self.session = "/session"
        # Chromium's sandbox refuses to run as root.
        flags = FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
        wanted = {"goog:chromeOptions": {"args": flags}, "timeouts": {"script": None}}
        started = self.send("", {"capabilities": {"alwaysMatch": wanted}})
        self.session += f"/{started['sessionId']}"
        self.version: str = started["capabilities"]["browserVersion"]

    def send(self, path: str, body: Any, method: str = "POST") -> Any:
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request(method, self.session + path, json.dumps(body))
        response = connection.getresponse()
        value = json.load(response)["value"]
        if response.status != 200:
            raise SystemExit(value["message"])
        return value

    def open(self, address: str) -> None:
        self.send("/url", {"url": address})

    def call(self, function: str, *arguments: Any) -> Any:
        """A function of timings.js."""
        script = f"return import('/timings.js').then((timings) => timings.{function}(...arguments))"
        return self.send("/execute/sync", {"script": script, "args": arguments})

    def throttle(self, times: int) -> None:
        self.send("/goog/cdp/execute", {"cmd": "Emulation.setCPUThrottlingRate", "params": {"rate": times}})


@contextmanager
def chromium() -> Iterator[Chromium]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with running(
        subprocess.Popen(["chromedriver", f"--port={port}"], stdout=subprocess.PIPE, text=True)
    ) as driver:
        if not any("started successfully" in line for line in driver.stdout or ()):
            raise SystemExit("chromedriver has exited")
        browser = Chromium(port)
        try:
            yield browser
        finally:
            browser.send("", {}, "DELETE")
