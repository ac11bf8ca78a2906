"""The read-only HTTP endpoints: the status page at /, /metrics, /healthz and /readyz."""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder

from labelsieve.ops.metrics import StatusCollector
from labelsieve.ops.page import History, status_page
from labelsieve.ops.status import Status


@contextmanager
def serve(host: str, port: int, read_status: Callable[[], Status]) -> Iterator[int]:
    """Serve in the background, and yield the port. Raises OSError if the address cannot be bound."""
    registry = CollectorRegistry()
    registry.register(StatusCollector(read_status))
    ProcessCollector(registry=registry)
    history = History()

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            match urlsplit(self.path).path:
                case "/":
                    status = read_status()
                    page = status_page(status, history.including(status))
                    self._send(HTTPStatus.OK, page.encode(), "text/html; charset=utf-8")
                case "/metrics":
                    encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                    self._send(HTTPStatus.OK, encode(registry), content_type)
                case "/healthz":
                    self._send_status(HTTPStatus.OK if read_status().healthy else HTTPStatus.SERVICE_UNAVAILABLE)
                case "/readyz":
                    self._send_status(HTTPStatus.OK if read_status().ready else HTTPStatus.SERVICE_UNAVAILABLE)
                case _:
                    self._send_status(HTTPStatus.NOT_FOUND)

        def _send_status(self, status: HTTPStatus) -> None:
            self._send(status, f"{status.phrase}\n".encode(), "text/plain")

        def _send(self, status: HTTPStatus, body: bytes, content_type: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Scrapes and probes would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def service_actions(self) -> None:
            history.including(read_status())

        def handle_error(self, request: Any, client_address: Any) -> None:
            if not isinstance(sys.exception(), ConnectionError):  # A client that hangs up is no fault of ours.
                structlog.get_logger().exception("cannot answer an HTTP request")

    with Server((host, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
