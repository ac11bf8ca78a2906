"""The scorer: predicts every event and passes a small share on to the learner. It does no I/O."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from labelsieve.learners.interface import Ints
from labelsieve.ops.status import ScorerStatus
from labelsieve.service.engine.fitting import Fitting
from labelsieve.service.serving.device import open_device
from labelsieve.service.serving.fitted import Fitted
from labelsieve.service.serving.published import PublishedModel
from labelsieve.service.serving.quota import ScorerQuota
from labelsieve.service.serving.scorer_reports import Draw, Lot, Report, Scored, encode_report
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.service.targets import matches
from labelsieve.service.tasks.base import Predictions
from labelsieve.service.tasks.known import TASKS
from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.encoding.encoder import infer_encoding
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Message, Record, as_message, keyed_predictions, rejection

_COLD_CANDIDATES = 256
"""Candidates per batch while there is no margin to screen by."""
_MAX_SAMPLE_PER_BATCH = 500
_FIRST_GUESS_SAMPLE = 200
_TRICKLE = 16
"""If each batch smaller than this passed on its best event and a draw, the learner would get most of the stream."""
_DRAWS_PER_QUIZ = 24


class Scorer:
    """What it does with a batch depends only on the batch and the model, so a restart changes no decision."""

    def __init__(self, settings: Settings) -> None:
        open_device(settings)
        self._settings = settings
        self._decoder = Decoder(settings.events)
        self._batch_decoder = BatchDecoder(self._decoder, settings.events)
        self._task = TASKS[settings.task]
        share = settings.rate.per_event
        self.model = PublishedModel(0, ScorerQuota(share, share * settings.quiz_share), None)
        self._events = 0
        self._rejected: Counter[str] = Counter()

    def load_model(self, blob: bytes) -> None:
        """Raises ValueError, and keeps the last good model, if this one is not sound."""
        self.model = PublishedModel.from_bytes(blob, self._settings)

    def status(self) -> ScorerStatus:
        return ScorerStatus(self._events, dict(self._rejected), self.model.version or None)

    def rewind(self, status: ScorerStatus) -> None:
        """Take back the counts of batches that were not committed."""
        self._events, self._rejected = status.events, Counter(status.rejected)

    def process(self, records: Sequence[Record]) -> list[Message]:
        """A prediction or a rejection for each record, and reports for the learner."""
        topic, messages = self._settings.topic, list[Message]()
        ids, events, texts = self._read(records, messages)
        if not events:
            return messages
        served, reports = self.score(ids, events, texts.__getitem__)
        if self._settings.predictions:
            messages += keyed_predictions(topic("predictions"), ids, served.messages(ids, self.model.version))
        messages += [Message(topic("candidates"), None, part) for each in reports for part in encode_report(each)]
        return messages

    def score(
        self, ids: Sequence[str], events: Sequence[Event], json_of: Callable[[int], bytes] | None = None
    ) -> tuple[Predictions, list[Report]]:
        """Score one or more decoded events. `json_of` gives a row's JSON where that is at hand."""
        count, fitted = len(events), self.model.fitted or self._first_guess(events)
        self._events += count
        seed = hashlib.blake2b(f"{self._settings.seed}/{self.model.version}/{count}/{ids[0]}".encode(), digest_size=16)
        random = np.random.default_rng(int.from_bytes(seed.digest()))
        served = fitted.predict(events) if fitted else self._task.blank(count)

        def scored(row: int) -> Scored:
            text = json_of(row) if json_of else msgspec.json.encode(events[row])
            return Scored(
                ids[row], text, served.values[row], served.expected_loss.item(row), served.ratio_bound.item(row)
            )

        on_target = np.zeros(count, dtype=np.bool_)
        if self._settings.targets.where:
            on_target[:] = [matches(self._settings.targets, event) for event in events]
        return served, self._reports(scored, served, on_target, random)

    def _first_guess(self, events: Sequence[Event]) -> Fitted | None:
        """Until the learner has seen some events, class names are compared with the texts of this batch alone."""
        if not (self._settings.labels.classes or self._settings.labels.descriptions):
            return None
        sample = [dict(event) for event in events[:_FIRST_GUESS_SAMPLE]]
        encoding = infer_encoding(sample, [], self._settings.events)
        return Fitting(self._settings).by_names_alone(encoding, encoding.encode(sample))

    def _read(
        self, records: Sequence[Record], rejections: list[Message]
    ) -> tuple[list[str], Sequence[Event], Sequence[Any]]:
        """The ids, events and JSON of the records that can be used."""
        values = [record.value for record in records]
        if flat := self._batch_decoder.from_json(values):
            return (
                [given or _place(record) for given, record in zip(flat.ids, records, strict=True)],
                flat.events,
                values,
            )
        ids, events, texts = [], [], []
        for record in records:
            try:
                given, event, text = self._decoder.event(record.value)
            except BadMessageError as error:
                self._rejected[error.reason] += 1
                rejections.append(as_message(self._settings.topic, rejection(record, error)))
                continue
            ids.append(given or _place(record))
            events.append(event)
            texts.append(text)
        return ids, events, texts

    def _reports(
        self, scored: Callable[[int], Scored], served: Predictions, on_target: NDArray[np.bool_], random: Generator
    ) -> list[Report]:
        count, quota, expected_loss = len(on_target), self.model.quota, served.expected_loss
        # Two lots per quiz let the learner end each stratum close to where its quiz is earned.
        lot_size = math.ceil(count / min(count, max(1, math.floor(2 * quota.quizzes * count))))
        masses = served.quiz_mass
        if on_target.any():
            # However thin the target slice is, it gets at least half of the batch's chance.
            masses = masses * np.where(on_target, 1 + masses.sum() / masses[on_target].sum(), 1) / 2
        # In a race of exponential clocks, each event of a lot wins with probability proportional to its mass.
        clocks = random.standard_exponential(count) / masses
        sample_share = min(quota.sample, _MAX_SAMPLE_PER_BATCH / count)
        starts = range(0, count, lot_size)
        totals = np.add.reduceat(np.stack([expected_loss, masses, np.sqrt(expected_loss)], axis=1), starts).tolist()
        reports, kept = [], _DRAWS_PER_QUIZ * quota.quizzes * lot_size if self._trickles(count) and quota.quizzes else 1
        for start, sums in zip(starts, totals, strict=True):
            size = min(lot_size, count - start)
            lot = Lot(size, served.values[start : start + size].count(None), *sums)
            row = start + int(clocks[start : start + size].argmin())
            if kept < 1:
                # The lots that are kept stand for the others too, which leaves the estimates unbiased.
                lot.mass = lot.mass / kept if random.random() < kept else 0.0
            drawing = self._settings.quiz_share and lot.mass
            draw = Draw(scored(row), masses.item(row), on_target.item(row)) if drawing else None
            reports.append(Report(FORMAT_VERSION, lot, draw))
        for row in self._candidates(served, random).tolist():
            reports[row // lot_size].candidates.append(scored(row))
        for row in np.flatnonzero(random.random(count) < sample_share).tolist():
            reports[row // lot_size].sample.append(scored(row))
            reports[row // lot_size].sample_share = sample_share
        return reports

    def _trickles(self, count: int) -> bool:
        return count < _TRICKLE and math.isfinite(self.model.screen)

    def _candidates(self, served: Predictions, random: Generator) -> Ints:
        """The rows most likely to be worth a label: a few times more than the budget can pay for."""
        bounds, copies = served.ratio_bound, self.model.copies
        count, quota, fitted = len(bounds), self.model.quota, self.model.fitted
        if not quota.screened:
            return np.arange(count)
        requests = quota.requests * count * self._task.looseness
        wanted = math.ceil(max(3 * requests + min(16, 256 * requests), count / 100))
        if fitted is None or len(fitted.classes) == 1:
            wanted = max(wanted, _COLD_CANDIDATES)
        elif self._trickles(count):
            # Some go at random: for spot checks, and in case the stream has moved away from the sample.
            at_random = random.random(count) < quota.trickle_candidates
            return np.flatnonzero(at_random | ((bounds > 0) & (bounds <= self.model.screen)))
        # Bounds have the precision of float32, so the draws break ties and nothing else.
        order = np.argsort(bounds + 1e-12 * random.random(count))
        if copies and count > wanted:
            order = copies.best_without_floods(served.inputs, order, wanted)
        return np.sort(order[:wanted])


def _place(record: Record) -> str:
    """The id of an event that has none."""
    return f"{record.partition}-{record.offset}"
