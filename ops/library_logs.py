"""Logging when labelsieve is a library in somebody else's program."""

import structlog


def quiet_unless_configured() -> None:
    """Hand logs to the `logging` module: unconfigured, structlog prints every debug line on standard output."""
    if not structlog.is_configured():
        structlog.configure(
            processors=[structlog.stdlib.filter_by_level, structlog.processors.LogfmtRenderer(key_order=["event"])],
            logger_factory=structlog.stdlib.LoggerFactory(),
        )
