"""Signs that a replay did not measure what its user meant, so that no verdict should be drawn from it."""

from collections.abc import Collection
from contextlib import suppress

from labelsieve.ops.status import LearnerStatus
from labelsieve.ops.wording import counted
from labelsieve.streams.decoding.numeric_labels import numeric_label
from labelsieve.streams.errors import BadMessageError

_FEW_CLASSES = 10


def hint_for(learner: LearnerStatus, labels: Collection[object], batch: int, delay: int) -> str | None:
    """`labels` are the file's distinct classes."""
    if numbers := numbers_hint(labels, learner.events):
        return numbers
    if learner.events < 2 * (batch + delay):
        early = counted(min(batch + delay, learner.events), "is", "are")
        return (
            f"The file has only {counted(learner.events, 'row')}, and the first {early} "
            "predicted before any answer comes. Use a longer file, or a smaller --batch."
        )
    return None


def numbers_hint(labels: Collection[object], rows: int) -> str | None:
    """Whole numbers may well be the codes of classes, unless most of those would be rare."""
    with suppress(BadMessageError):
        numbers = [each for label in labels for each in numeric_label(label)]
        most = _FEW_CLASSES if any(not each.is_integer() for each in numbers) else max(2 * _FEW_CLASSES, rows**0.5)
        if len(labels) > most:
            return f"The labels are numbers, taken as {len(labels):,} classes. For quantities, add --task regression."
    return None
