"""The HTTP server, with the endpoints that are open to all: the status page at /, /metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder

from labelsieve.ops.metrics import StatusCollector
from labelsieve.ops.page import status_page
from labelsieve.ops.status import Status

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
_STOP_SECONDS = 2


@contextmanager
def serve(
    host: str, port: int, read_status: Callable[[], Status], extend: Callable[[FastAPI], None] | None = None
) -> Iterator[int]:
    """Serve in the background, and yield the port. Raises OSError if the address cannot be bound."""
    # The interactive documentation would load scripts from elsewhere.
    app = FastAPI(title="labelsieve", version="1", docs_url=None, redoc_url=None, redirect_slashes=False)
    if extend:
        extend(app)
    _add_open_routes(app, read_status, getattr(app.state, "labels_in_the_browser", False))
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        headers=list(_HEADERS.items()),
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    server = uvicorn.Server(config)
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listening:
        # Connections inherit this. Without it a reply's body waits 40 ms for its headers to be acknowledged.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listening.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listening],), name="http", daemon=True)
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join(_STOP_SECONDS + 0.5)


def _add_open_routes(app: FastAPI, read_status: Callable[[], Status], links_to_labelling: bool) -> None:
    registry = CollectorRegistry()
    registry.register(StatusCollector(read_status))
    ProcessCollector(registry=registry)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return HTMLResponse(status_page(read_status(), links_to_labelling))

    @app.get("/metrics", include_in_schema=False)
    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), headers={"Content-Type": content_type})

    @app.get("/healthz", include_in_schema=False)
    async def healthy() -> Response:
        return _probed(read_status().healthy)

    @app.get("/readyz", include_in_schema=False)
    async def ready() -> Response:
        return _probed(read_status().ready)


def _probed(is_well: bool) -> Response:
    status = HTTPStatus.OK if is_well else HTTPStatus.SERVICE_UNAVAILABLE
    return PlainTextResponse(f"{status.phrase}\n", status)
