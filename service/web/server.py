"""Serves a daemon's pages, metrics and API."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from labelsieve.ops.http import serve
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.settings import Settings
from labelsieve.service.web.access import labelling_link, open_token
from labelsieve.service.web.routes import Api
from labelsieve.streams.errors import UserError


class Served(NamedTuple):
    port: int
    link: str | None
    """To the labelling page, with the token."""
    is_waiting: Callable[[], bool]


@contextmanager
def serving(settings: Settings, daemon: Daemon) -> Iterator[Served]:
    host, token = settings.http.host, open_token(settings)
    with closing(Api(settings, daemon, token)) as api, ExitStack() as stack:
        try:
            port = stack.enter_context(serve(host, settings.http.port, daemon.status, api.add_to))
        except OSError as error:
            raise UserError(
                f"Cannot listen on {host}:{settings.http.port}: {error.strerror}. "
                "Another labelsieve daemon may be running already; for another port, set LABELSIEVE_HTTP__PORT."
            ) from None
        yield Served(port, token and labelling_link(host, port, token), api.is_waiting)
