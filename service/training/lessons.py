"""The model that the learner asks with, and the lessons that change it. Neither knows the ledger."""

import copy
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from labelsieve.learners.interface import Floats, Ints, Labelled, Matrix
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.settings import Settings
from labelsieve.service.targets import matches
from labelsieve.service.training.fitting import Fitting
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.encoding.encoder import Encoding
from labelsieve.streams.messages import Value
from labelsieve.streams.sequences import in_parts

DECODED_BYTES = 4 * 2**20


class Examples(NamedTuple):
    """Labels as they stood in the ledger at one moment."""

    serials: Ints
    events: list[bytes]
    labels: list[Value | None]
    untimely: Ints
    trust: Floats


class Lesson(NamedTuple):
    revision: int
    """The ledger's, which the model has reached after it."""
    examples: Examples
    sample: list[Sampled] | None = None
    """A new uniform sample."""
    encoding: Encoding | None = None
    """With one, the model is fitted from scratch."""
    gone: Sequence[int] = ()
    """The serials of labels that were taken back."""
    corrected: Examples | None = None
    retrusted: tuple[Ints, Floats] | None = None


class Pupil:
    encoding: Encoding
    sampled: list[Sampled]
    unlabelled: Matrix
    """The sampled events, encoded."""

    def __init__(self, settings: Settings, targets: Sequence[Event]) -> None:
        self.fitting, self.revision = Fitting(settings), 0
        self._target_options, self._file_targets = settings.targets, list(targets)

    def fork(self) -> Self:
        """A copy that can take a lesson while this one is in use."""
        twin = copy.copy(self)
        twin.fitting = self.fitting.fork()
        return twin

    def take(self, lesson: Lesson) -> bool:
        """False if changing the earlier labels takes a fit from scratch. Then no new one is learned."""
        fitting = self.fitting
        if lesson.sample is not None:
            self.look(lesson.encoding or self.encoding, lesson.sample)
        if lesson.encoding:
            fitting.sampler.restart(fitting.start(self.encoding), self.unlabelled, self.labelled(lesson.examples))
        else:
            if lesson.sample is not None:
                fitting.sampler.observe(self.unlabelled)
            if lesson.corrected and not self._amend(np.array(lesson.gone, np.int64), lesson.corrected):
                return False
            if lesson.retrusted and not fitting.sampler.retrust(*lesson.retrusted):
                return False
            if lesson.examples.events:
                fitting.sampler.learn(self.labelled(lesson.examples))
        fitting.weigh_classes()
        self.revision = lesson.revision
        return True

    def look(self, encoding: Encoding, sample: list[Sampled]) -> None:
        events, options = decoded(row.event for row in sample), self._target_options
        self.encoding, self.sampled, self.unlabelled = encoding, sample, encoding.encode(events)
        on_target = [event for event in events if matches(options, event)] if options.where else []
        self.fitting.sampler.aim(encoding.encode(self._file_targets + on_target))

    def encode(self, events: Iterable[bytes]) -> Matrix:
        """A part at a time: as Python objects, events take many times their bytes."""
        parts = [self.encoding.encode(decoded(part)) for part in in_parts(list(events), len, DECODED_BYTES)]
        return parts[0] if len(parts) == 1 else np.concatenate([self.encoding.encode([]), *parts])

    def labelled(self, examples: Examples) -> Labelled:
        serials, events, labels, untimely, trust = examples
        return self.fitting.labelled(serials, self.encode(events), labels)._replace(untimely=untimely, trust=trust)

    def _amend(self, gone: Ints, corrected: Examples) -> bool:
        fitting, before = self.fitting, self.fitting.classes.copy()
        kept = fitting.sampler.amend(gone, self.labelled(corrected))
        fitting.classes = before if kept is None else [fitting.classes[index] for index in kept.tolist()]
        return kept is not None


def decoded(events: Iterable[bytes]) -> list[Event]:
    return list(map(msgspec.json.decode, events))
