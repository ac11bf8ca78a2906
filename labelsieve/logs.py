"""The logger of every module. It configures nothing, as labelsieve may be a library in somebody else's program."""

import logging
from typing import Any

import structlog
from structlog.typing import Processor

_FOR_LOGGING: list[Processor] = [
    structlog.stdlib.filter_by_level,
    structlog.processors.LogfmtRenderer(key_order=["event"]),
]


class Log:
    """Writes through structlog where the program has set that up, and otherwise through the `logging` module.

    Left to its defaults, structlog would print every debug line on standard output.
    """

    def __init__(self, name: str) -> None:
        self._configured = structlog.get_logger(name)
        self._plain = structlog.stdlib.BoundLogger(logging.getLogger(name), _FOR_LOGGING, {})

    def __getattr__(self, level: str) -> Any:
        return getattr(self._configured if structlog.is_configured() else self._plain, level)
