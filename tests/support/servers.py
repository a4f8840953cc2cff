"""Real programs under a steady load, on loopback."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from support import inspection
from support.processes import Child, wait_until


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def exchange(port: int, request: bytes) -> bytes:
    with socket.create_connection(("127.0.0.1", port), timeout=10) as connection:
        connection.sendall(request)
        return connection.recv(65536)


class Server(Child):
    request = b""
    reply = b""

    def __init__(self, command: list[object], port: int) -> None:
        super().__init__(command, stdout=subprocess.DEVNULL)
        self.port = port
        wait_until(self._has_started, "the server answers")

    def _has_started(self) -> bool:
        try:
            return self.answers()
        except ConnectionError:
            return False

    def answers(self) -> bool:
        return exchange(self.port, self.request).startswith(self.reply)

    def load(self, seconds: int) -> Child:
        return Child(
            ["wrk", "-t1", "-c8", f"-d{seconds}s", f"http://127.0.0.1:{self.port}/"],
            stdout=subprocess.PIPE,
        )


class HttpServer(Server):
    request = b"GET / HTTP/1.0\r\n\r\n"
    reply = b"HTTP/1."


class Nginx(HttpServer):
    def __init__(self, folder: Path, workers: int = 1) -> None:
        port = free_port()
        temporary = "".join(
            f"{kind}_temp_path {folder};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(
            f"daemon off; worker_processes {workers}; pid {folder}/pid; error_log stderr;"
            f"events {{}} http {{ access_log off; {temporary} keepalive_requests 50;"
            f"server {{ listen 127.0.0.1:{port}; location / {{ return 200 'hello'; }} }} }}"
        )
        super().__init__(["/usr/sbin/nginx", "-e", "stderr", "-c", folder / "nginx.conf"], port)
        wait_until(lambda: len(self.workers()) == workers, "all workers have started")

    def workers(self) -> list[int]:
        return inspection.children(self.pid)


class PythonServer(HttpServer):
    SOURCE = """
import http.server, json, sys
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        body = json.dumps([{"n": n} for n in range(200)]).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    def log_message(self, *_): pass
class Server(http.server.ThreadingHTTPServer):
    def handle_error(self, *_): pass
Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""

    def __init__(self) -> None:
        port = free_port()
        super().__init__(["/usr/bin/python3", "-c", self.SOURCE, port], port)


class Redis(Server):
    request = b"PING\r\n"
    reply = b"+PONG"

    def __init__(self) -> None:
        port = free_port()
        # A replica's call makes it save a file, which no other server may find.
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        options: list[object] = ["--port", port, "--save", "", "--dir", self._folder.name]
        super().__init__(["redis-server", "--bind", "127.0.0.1", *options], port)

    def load(self, seconds: int) -> Child:
        return Child(
            [
                "timeout",
                seconds,
                "redis-benchmark",
                "-h",
                "127.0.0.1",
                "-p",
                self.port,
                "-c",
                8,
                "-t",
                "set,get",
                "-r",
                1000,
                "-l",
                "-q",
            ],
            stdout=subprocess.DEVNULL,
        )


class Memcached(Server):
    request = b"version\r\n"
    reply = b"VERSION"

    def __init__(self) -> None:
        port = free_port()
        super().__init__(
            ["memcached", "-l", "127.0.0.1", "-p", port, "-U", 0, "-u", "nobody"], port
        )


class Jq(Child):
    """jq 1.6 loses 76 bytes each time that ltrimstr is given something other than a string."""

    LOST_PER_RECORD = 76

    def __init__(self, records_per_second: int, one_bad_in: int) -> None:
        super().__init__(
            ["/usr/bin/jq", '.path | ltrimstr("/api")'],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        )
        batch_size = one_bad_in or 10
        self.lost_per_second = self.LOST_PER_RECORD * records_per_second / batch_size
        good = json.dumps({"path": "/api/orders", "status": 200}) + "\n"
        batch = (good * (batch_size - 1) + ('{"status": 404}\n' if one_bad_in else good)).encode()
        self._fed = threading.Event()
        self._stop = threading.Event()
        self._feeder = threading.Thread(
            target=self._feed, args=(batch, records_per_second / batch_size)
        )
        self._feeder.start()
        self._fed.wait(60)

    def _feed(self, batch: bytes, per_second: float) -> None:
        assert self.process.stdin
        start, sent, written = time.monotonic(), 0, 0
        while not self._stop.wait(0.005):
            due = int((time.monotonic() - start) * per_second)
            written += os.write(self.process.stdin.fileno(), batch * (due - sent))
            sent = due
            if written > 1 << 16:  # More than the pipe holds, so jq is at work.
                self._fed.set()

    def close(self) -> None:
        self._stop.set()
        self._feeder.join()
        super().close()
