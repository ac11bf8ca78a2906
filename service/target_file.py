"""Reads the events of `targets.file`."""

from typing import Any

from labelsieve.service.targets import TargetOptions
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.unpacking import ENCODING_OPTION, UTF8
from labelsieve.streams.sequences import Reservoir

MOST_TARGETS = 2000


def read_targets(options: TargetOptions, encoding: str = UTF8) -> list[dict[str, Any]]:
    """The file's events without their labels: all of them, or the same uniform sample on every call."""
    from labelsieve.streams.files.read import read_rows

    if options.file is None:
        return []
    kept = Reservoir[dict[str, Any]](MOST_TARGETS, seed=0)
    try:
        for rows in read_rows(options.file, encoding=options.encoding or encoding):
            for row in rows:
                row.pop("label", None)
            kept.extend(rows)
    except UserError as error:
        # The daemon has no such option, and the setting holds in every command.
        raise UserError(str(error).replace(ENCODING_OPTION, "targets.encoding")) from None
    if not kept.seen:
        raise UserError(f"{options.file} has no rows, so there are no targets")
    return kept.items()
