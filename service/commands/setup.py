"""How a command starts: its settings, its logging, its log and its signals."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labelsieve.streams.errors import BadMessageError, UserError

if TYPE_CHECKING:
    from labelsieve.service.settings import Settings
    from labelsieve.streams.transport import Transport


def configured(config: Path | None, quiet: bool = False, **overrides: Any) -> Settings:
    """A `quiet` command logs only warnings, unless the settings name a level."""
    from labelsieve.ops.logs import configure_logging
    from labelsieve.service.settings import load_settings

    settings = load_settings(config, {"log": {"level": "warning"}} if quiet else None, **overrides)
    configure_logging(settings.log.level, settings.log.format)
    return settings


@contextmanager
def opened(config: Path | None, quiet: bool = False) -> Iterator[tuple[Settings, Transport]]:
    from labelsieve.service.topics import open_transport

    settings = configured(config, quiet)
    with open_transport(settings) as transport:
        yield settings, transport


def named(labeller: str) -> str | None:
    from labelsieve.streams.decoding.decoder import labeller_name

    try:
        return labeller_name(labeller)
    except BadMessageError as error:
        raise UserError(error.detail) from None


def stop_on_signals() -> threading.Event:
    """The first signal asks for a last commit. A second ends the process at once, which is also safe."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # From another thread: the interrupted one may be holding the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop
