"""Answers POST /v1/predict. Calls that arrive while one is being answered share the next pass through the model."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.web.bodies import decoded, messages_in
from labelsieve.service.web.problems import ProblemError
from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.messages import Prediction
from labelsieve.streams.options import EventOptions

_START_SECONDS = 10
_SMALL_BYTES, _SMALL_COUNT = 32 * 2**10, 16
"""Handing such a call to a thread would take longer than answering it. A larger one must not hold up the others."""


class _Call(NamedTuple):
    ids: Sequence[str]
    events: Sequence[Event]


class Predictor:
    def __init__(self, options: EventOptions, scorer: Callable[[], Scorer | None]) -> None:
        self._decoder, self._scorer = Decoder(options), scorer
        self._batch_decoder = BatchDecoder(self._decoder, options)
        self._is_quick = options.text_model is None
        self._worker = ThreadPoolExecutor(1, "predicting")
        self._waiting: list[tuple[_Call, asyncio.Future[list[Prediction]]]] = []

    async def predict(self, body: bytes) -> list[Prediction]:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _START_SECONDS
        while (scorer := self._scorer()) is None:
            if loop.time() > deadline:
                raise ProblemError(503, "starting", "the model has not been read yet")
            await asyncio.sleep(0.05)
        if len(body) > _SMALL_BYTES:
            return await loop.run_in_executor(self._worker, lambda: scorer.predict(*self._read(messages_in(body))))
        if len(messages := messages_in(body)) > _SMALL_COUNT or not self._is_quick:
            return await loop.run_in_executor(self._worker, lambda: scorer.predict(*self._read(messages)))
        answer: asyncio.Future[list[Prediction]] = loop.create_future()
        self._waiting.append((self._read(messages), answer))
        if len(self._waiting) == 1:
            loop.call_soon(self._answer_all, scorer)
        return await answer

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _read(self, messages: Sequence[bytes]) -> _Call:
        """An event without an id is named by its place in the call."""
        if len(messages) > _SMALL_COUNT and (flat := self._batch_decoder.from_json(messages)):
            ids, events = flat
        else:
            read = decoded(messages, self._decoder.event)
            ids, events = [each[0] for each in read], [each[1] for each in read]
        return _Call([given or str(place) for place, given in enumerate(ids)], events)

    def _answer_all(self, scorer: Scorer) -> None:
        waiting, self._waiting = [each for each in self._waiting if not each[1].cancelled()], []
        ids = [each for call, _ in waiting for each in call.ids]
        events = [each for call, _ in waiting for each in call.events]
        try:
            predictions = iter(scorer.predict(ids, events))
        except Exception as error:
            for _, answer in waiting:
                answer.set_exception(error)
            return
        for call, answer in waiting:
            answer.set_result(list(islice(predictions, len(call.ids))))
