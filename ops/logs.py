"""Structured logs on standard error, for our own loggers and those of libraries."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure_logging(level: str = "info", format: str = "auto") -> None:
    terminal = sys.stderr.isatty()
    # The richer exception renderers print local variables, which hold events and passwords.
    renderers: list[Processor] = (
        [structlog.dev.ConsoleRenderer(colors=terminal, exception_formatter=structlog.dev.plain_traceback)]
        if format == "console" or (format == "auto" and terminal)
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    stamps: list[Processor] = [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *renderers], foreign_pre_chain=stamps))
    # Libraries stay at warnings: at debug level the Kafka client logs whole messages.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("labelsieve").setLevel(level.upper())
