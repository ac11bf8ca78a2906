"""Tells the log, once each, what `inspect` would say of the fields. It names fields, and quotes no value."""

from labelsieve.logs import Log
from labelsieve.ops.wording import LEAK
from labelsieve.service.training.trainer import Trainer

_FIRST_LABELS = 30
_LABELS_FOR_LEANING = 100
_MOST_NAMED = 20

log = Log(__name__)


class FieldNotes:
    def __init__(self) -> None:
        self._due = _FIRST_LABELS
        self._left_out: set[str] = set()
        self._leaks: set[str] = set()
        self._told_leaning = False

    def write(self, trainer: Trainer) -> None:
        """It looks again whenever the labels have doubled."""
        if trainer.revision < self._due or trainer.busy:
            return
        self._due = 2 * trainer.revision
        left_out = {".".join(field.path): field.why for field in trainer.encoding.fields if not field.width}
        if new := sorted(left_out.keys() - self._left_out):
            log.info("fields are left out", count=len(new), why={name: left_out[name] for name in new[:_MOST_NAMED]})
        self._left_out |= left_out.keys()
        if leaks := sorted(set(trainer.leaks()) - self._leaks):
            log.warning("a field gives the label away", fields=leaks[:_MOST_NAMED], advice=LEAK)
        self._leaks.update(leaks)
        if trainer.revision >= _LABELS_FOR_LEANING and not self._told_leaning:
            shares, self._told_leaning = list(trainer.leaning().items())[:_MOST_NAMED], True
            log.info("the model leans on these fields", shares={name: round(share, 3) for name, share in shares})
