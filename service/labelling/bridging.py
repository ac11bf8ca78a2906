"""What all bridges share: one works at a time, and it goes on through any outage of the log or of the other side."""

import ssl
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from typing import Protocol
from urllib.parse import urlsplit

import urllib3

from labelsieve.logs import Log
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.errors import UserError
from labelsieve.streams.transport import AlreadyRunningError, Topic, Transport, TransportError

log = Log(__name__)

_MOST_WAIT_SECONDS = 60


class UnavailableError(UserError):
    """The other side did not answer, or failed. What was sent may or may not have arrived."""


class Stepping(Protocol):
    """Lasts until a TransportError."""

    def step(self) -> bool | None:
        """True if it has more to do at once."""

    def close(self) -> None: ...


def open_for_bridge(settings: Settings, group: str) -> AbstractContextManager[Transport]:
    """On Kafka the topics are the daemon's to create, and a bridge may not be allowed to see them all."""
    return open_transport(settings, create_topics=not settings.kafka.bootstrap_servers, group=group)


def keep_bridging(
    settings: Settings,
    transport: Transport,
    state_topic: str,
    open_bridge: Callable[[], Stepping],
    interval: float | None,
    stop: threading.Event,
) -> None:
    """Step every `interval` seconds until stopped. With None it ends when there is no more to do."""
    transport.create_topics([Topic(state_topic, compacted=True, internal=True)])
    while not stop.is_set():
        try:
            with closing(transport.election(f"{state_topic}.election", state_topic)) as election:
                while not stop.is_set() and not (elected := election.elected()):
                    if interval is None and elected is False:
                        raise AlreadyRunningError
                    stop.wait(0.25)
                with closing(open_bridge()) as bridge:
                    if interval is not None:
                        _keep_stepping(bridge, election.elected, interval, stop)
                        continue
                    while bridge.step():
                        election.elected()
                    return
        except AlreadyRunningError:
            raise AlreadyRunningError(f"Another bridge is already running for {settings.name}.") from None
        except TransportError as error:
            if interval is None:
                raise
            log.warning("interrupted; work resumes from the last commit", cause=str(error))
            stop.wait(1)


def checked_address(whose: str, url: str, token: str) -> str:
    """Without a final slash. Raises UserError if it, or the token that is to be sent there, is malformed."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment:
        raise UserError(f"write {whose}'s address as http://HOST:PORT or https://HOST, without credentials")
    if not (token.isascii() and token.isprintable()):
        raise UserError(f"the {whose} token has a line break or another character that no token has")
    return url.rstrip("/")


def failure_to_reach(name: str, url: str, error: urllib3.exceptions.HTTPError) -> UserError:
    if error.args and isinstance(error.args[0], ssl.SSLCertVerificationError):
        return UserError(f"The TLS certificate of {url} is not trusted. SSL_CERT_FILE can name its authority.")
    cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
    return UnavailableError(f"Cannot reach {name} at {url}: {cause}.")


def _keep_stepping(
    bridge: Stepping, elected: Callable[[], bool | None], interval: float, stop: threading.Event
) -> None:
    wait, has_more = interval, False
    while (has_more or not stop.is_set()) and elected():
        try:
            has_more, wait = bool(bridge.step()), interval
        except UnavailableError as error:
            has_more, wait = False, max(min(2 * wait, _MOST_WAIT_SECONDS), interval)
            log.warning("waiting for the other side of the bridge", cause=str(error), seconds=wait)
        stop.wait(0 if has_more else wait)
