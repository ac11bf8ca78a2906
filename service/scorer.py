"""The scorer: predicts every event and passes a small share on to the learner. It does no I/O."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk import quiz_proposal
from labelsieve.ops.status import ScorerStatus
from labelsieve.service.reports import Draw, Lot, Report, Scored, encode_report
from labelsieve.service.saved import FORMAT_VERSION
from labelsieve.service.served import Pace, ServedModel
from labelsieve.service.settings import Settings
from labelsieve.streams.decoding import Decoder, Event
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Prediction, keyed, rejection
from labelsieve.streams.records import Message, Record

_COLD_CANDIDATES = 256
"""Candidates per batch while there is no margin to screen by."""
_MAX_SAMPLE_PER_BATCH = 500


class ScoredBatch(NamedTuple):
    predictions: Sequence[str | None]
    confidences: Sequence[float | None]
    reports: list[Report]


class Scorer:
    """What it does with a batch depends only on the batch and the model, so a restart changes no decision."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._decoder = Decoder(settings.events)
        share = settings.rate.per_event
        self.model = ServedModel(0, Pace(share, share * settings.quiz_share), None)
        self._events = 0
        self._rejected: Counter[str] = Counter()

    def load_model(self, blob: bytes) -> None:
        """Raises ValueError, and keeps the last good model, if this one is not sound."""
        self.model = ServedModel.from_bytes(blob, self._settings)

    def status(self) -> ScorerStatus:
        return ScorerStatus(self._events, dict(self._rejected), self.model.version or None)

    def rewind(self, status: ScorerStatus) -> None:
        """Take back the counts of batches that were not committed."""
        self._events, self._rejected = status.events, Counter(status.rejected)

    def process(self, records: Sequence[Record]) -> list[Message]:
        """A prediction or a rejection for each record, and reports for the learner."""
        topic, decode = self._settings.topic, self._decoder.event
        messages, ids, events, texts = [], [], [], []
        for record in records:
            try:
                identifier, event, text = decode(record.value)
            except BadMessageError as error:
                self._rejected[error.reason] += 1
                messages.append(rejection(topic("rejected"), record, error))
                continue
            ids.append(identifier or f"{record.partition}-{record.offset}")
            events.append(event)
            texts.append(text)
        if not events:
            return messages
        batch = self.score(ids, events, texts.__getitem__)
        if self._settings.predictions:
            name, version = topic("predictions"), self.model.version
            messages += [
                keyed(name, Prediction(identifier, prediction, confidence, version))
                for identifier, prediction, confidence in zip(ids, batch.predictions, batch.confidences, strict=True)
            ]
        messages += [Message(topic("candidates"), None, part) for each in batch.reports for part in encode_report(each)]
        return messages

    def score(
        self, ids: Sequence[str], events: Sequence[Event], json_of: Callable[[int], bytes] | None = None
    ) -> ScoredBatch:
        """Score one or more decoded events. `json_of` gives a row's JSON where that is at hand."""
        count, classifier = len(events), self.model.classifier
        self._events += count
        seed = hashlib.blake2b(f"{self._settings.seed}/{self.model.version}/{count}/{ids[0]}".encode(), digest_size=16)
        random = np.random.default_rng(int.from_bytes(seed.digest()))
        predictions: Sequence[str | None] = [None] * count
        confidences: Sequence[float | None] = [None] * count
        expected_loss, bounds = np.ones(count), np.zeros(count)
        if classifier:
            probabilities, ratio_bound = classifier.score(events)
            confidence = probabilities.max(axis=1).astype(np.float64).clip(0, 1)
            predictions = [classifier.classes[index] for index in probabilities.argmax(axis=1).tolist()]
            confidences = confidence.round(4).tolist()
            expected_loss, bounds = 1 - confidence, ratio_bound.astype(np.float64)

        def scored(row: int) -> Scored:
            text = json_of(row) if json_of else msgspec.json.encode(events[row])
            return Scored(ids[row], text, predictions[row], expected_loss.item(row), bounds.item(row))

        return ScoredBatch(predictions, confidences, self._reports(scored, expected_loss, bounds, random))

    def _reports(
        self, scored: Callable[[int], Scored], expected_loss: Floats, bounds: Floats, random: np.random.Generator
    ) -> list[Report]:
        count, pace = len(bounds), self.model.pace
        # Two lots per quiz let the learner end each stratum close to where its quiz is earned.
        lot_size = math.ceil(count / min(count, max(1, math.floor(2 * pace.quizzes * count))))
        masses = quiz_proposal(expected_loss)
        # In a race of exponential clocks, each event of a lot wins with probability proportional to its mass.
        clocks = random.standard_exponential(count) / masses
        sample_share = min(pace.sample, _MAX_SAMPLE_PER_BATCH / count)
        reports = []
        for start in range(0, count, lot_size):
            rows = slice(start, min(start + lot_size, count))
            size = rows.stop - start
            unpredicted = 0 if self.model.classifier else size
            lot = Lot(size, unpredicted, float(expected_loss[rows].sum()), float(masses[rows].sum()))
            winner = start + int(clocks[rows].argmin())
            draw = Draw(scored(winner), masses.item(winner)) if self._settings.quiz_share else None
            reports.append(Report(FORMAT_VERSION, lot, draw, sample_share=sample_share))
        for row in self._candidates(bounds, random).tolist():
            reports[row // lot_size].candidates.append(scored(row))
        for row in np.flatnonzero(random.random(count) < sample_share).tolist():
            reports[row // lot_size].sample.append(scored(row))
        return reports

    def _candidates(self, bounds: Floats, random: np.random.Generator) -> Ints:
        """The rows most likely to be worth a label: a few times more than the budget can pay for."""
        count, pace, classifier = len(bounds), self.model.pace, self.model.classifier
        if not pace.screened:
            return np.arange(count)
        requests = pace.requests * count
        wanted = math.ceil(max(3 * requests + min(16, 256 * requests), count / 100))
        if classifier is None or len(classifier.classes) < 2:
            wanted = max(wanted, _COLD_CANDIDATES)
        return np.sort(np.lexsort((random.random(count), bounds))[:wanted])
