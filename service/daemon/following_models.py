"""Keeps a scorer's model the newest sound one on the model topic."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing

from labelsieve.logs import Log
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.settings import Settings
from labelsieve.service.storage.chunked import NewerFormatError, Slots
from labelsieve.service.topics import catch_up
from labelsieve.streams.messages import Record
from labelsieve.streams.transport import LostPositionError, Transport, TransportError

log = Log(__name__)


class ModelFollower:
    """Lasts until a TransportError."""

    def __init__(self, settings: Settings, transport: Transport, scorer: Scorer, stop: threading.Event) -> None:
        self._scorer, self._models, self._newest_tried = scorer, Slots(topic := settings.topic("model"), "model"), 0
        with ExitStack() as opened:
            self._reader = opened.enter_context(closing(transport.reader([topic])))
            self._take_model(catch_up(transport, self._reader, topic, stop))
            self.close = opened.pop_all().close

    def step(self, timeout: float) -> None:
        try:
            records = self._reader.read(1000, timeout)
        except LostPositionError:
            raise TransportError("the model topic was recreated or cut, and must be read again") from None
        if records:
            self._take_model(records)

    def _take_model(self, records: Iterable[Record]) -> None:
        for record in records:
            try:
                self._models.absorb(record)
            except NewerFormatError as error:
                log.error("keeping the last good model", cause=f"cannot use a new one: {error}")
        self._load_newest()
        self._models.release(up_to=self._newest_tried)

    def _load_newest(self) -> None:
        already_tried = self._newest_tried
        for serial, blob in self._models.versions():
            if serial <= already_tried:
                return
            self._newest_tried = max(self._newest_tried, serial)
            try:
                self._scorer.load_model(blob)
                return
            except ValueError as error:
                log.error("keeping the last good model", cause=str(error))
