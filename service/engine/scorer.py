"""The scorer: predicts every event and passes a small share on to the learner. It does no I/O."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from labelsieve.ops.status import ScorerStatus
from labelsieve.service.engine.reporting import ScoredBatch
from labelsieve.service.event_names import place_of
from labelsieve.service.serving.baseline import Baseline
from labelsieve.service.serving.device import open_device
from labelsieve.service.serving.fitted import Fitted
from labelsieve.service.serving.published import PublishedModel
from labelsieve.service.serving.quota import ScorerQuota
from labelsieve.service.serving.scorer_reports import Report, encode_report
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.base import Predictions
from labelsieve.service.tasks.known import TASKS
from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.encoding.encoder import infer_encoding
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Message, Prediction, Record, as_message, key_of, keyed_predictions, rejection

_FIRST_GUESS_SAMPLE = 200


class Scorer:
    """What it does with a batch depends only on the batch and the model, so a restart changes no decision."""

    def __init__(self, settings: Settings) -> None:
        open_device(settings)
        self._settings = settings
        self._decoder = Decoder(settings.events)
        self._batch_decoder = BatchDecoder(self._decoder, settings.events)
        self._task = TASKS[settings.task]
        self._baseline = Baseline(settings, settings.baseline.field) if settings.baseline.field else None
        share = settings.rate.per_event
        self.model = PublishedModel(
            0, ScorerQuota(share + settings.machine_rate.per_event, share * settings.quiz_share), None
        )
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
        records, ids, events, texts = self._read(records, messages)
        if not events:
            return messages
        served, reports = self.score(ids, events, texts.__getitem__, lambda row: key_of(records[row]))
        if self._settings.predictions:
            messages += keyed_predictions(topic("predictions"), records, ids, served.messages(ids, self.model.version))
        messages += [Message(topic("candidates"), None, part) for each in reports for part in encode_report(each)]
        return messages

    def score(
        self,
        ids: Sequence[str],
        events: Sequence[Event],
        json_of: Callable[[int], bytes] | None = None,
        key_at: Callable[[int], bytes | None] = lambda _: None,
    ) -> tuple[Predictions, list[Report]]:
        """Score one or more decoded events. `json_of` gives a row's JSON where that is at hand."""
        count, (served, fitted) = len(events), self._served(self.model, events)
        self._events += count
        seed = hashlib.blake2b(f"{self._settings.seed}/{self.model.version}/{count}/{ids[0]}".encode(), digest_size=16)
        random = np.random.default_rng(int.from_bytes(seed.digest()))
        classes = fitted.classes if fitted else ()
        compared = self._baseline.compare(events, served, classes, self.model.renamed) if self._baseline else None

        def named(row: int) -> tuple[str, bytes, bytes | None]:
            text = json_of(row) if json_of else msgspec.json.encode(events[row])
            return ids[row], self._decoder.redactor.event(text), key_at(row)

        return served, ScoredBatch(self._settings, self.model, fitted, served, compared, named).reports(events, random)

    def predict(self, ids: Sequence[str], events: Sequence[Event]) -> list[Prediction]:
        """With no side effect, so that any thread may call it."""
        model = self.model
        return list(self._served(model, events)[0].messages(ids, model.version)) if events else []

    def _served(self, model: PublishedModel, events: Sequence[Event]) -> tuple[Predictions, Fitted | None]:
        fitted = model.fitted or self._first_guess(events)
        served, classes = (fitted.predict(events), fitted.classes) if fitted else (self._task.blank(len(events)), ())
        return model.decided(served, classes, self._settings.decisions), fitted

    def _first_guess(self, events: Sequence[Event]) -> Fitted | None:
        """Until the learner has seen some events, class names are compared with the texts of this batch alone."""
        if not (self._settings.labels.classes or self._settings.labels.descriptions):
            return None
        from labelsieve.service.training.fitting import Fitting  # It brings torch, which a scorer otherwise lacks.

        sample = [dict(event) for event in events[:_FIRST_GUESS_SAMPLE]]
        encoding = infer_encoding(sample, [], self._settings.features)
        return Fitting(self._settings).from_scratch(encoding, encoding.encode(sample), encoding.encode([]), [])

    def _read(
        self, records: Sequence[Record], rejections: list[Message]
    ) -> tuple[Sequence[Record], list[str], Sequence[Event], Sequence[Any]]:
        """The records that can be used, with their ids, events and JSON."""
        values = [record.value for record in records]
        with suppress(BadMessageError):
            if flat := self._batch_decoder.from_json(values):
                named: Iterable[tuple[str | None, Record]] = zip(flat.ids, records, strict=True)
                if self._decoder.reads_keys:
                    named = ((self._decoder.id_in(each.key) if each.key else given, each) for given, each in named)
                return records, [given or place_of(record) for given, record in named], flat.events, values
        usable, ids, events, texts = [], [], [], []
        for record in records:
            try:
                given, event, text = self._decoder.record(record)
            except BadMessageError as error:
                self._rejected[error.reason] += 1
                rejections.append(
                    as_message(self._settings.topic, rejection(self._decoder.redactor.record(record), error))
                )
                continue
            usable.append(record)
            ids.append(given or place_of(record))
            events.append(event)
            texts.append(text)
        return usable, ids, events, texts
