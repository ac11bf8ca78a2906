"""Feeds river's image-segment data to a real daemon on a scratch embedded log, and answers its requests."""

import random
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
from river.datasets import ImageSegments

from labelsieve.ops.http import serve
from labelsieve.ops.logs import configure_logging
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.replay.summary import describe
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, Prediction, Request
from labelsieve.streams.transport import Reader, Transport

_BUDGET = "8%"
_BATCH = 77
_BATCHES_PER_LINE = 3


def run_demo(port: int, seconds: float) -> None:
    """The stream is spread over `seconds`, and the status page stays up for as long again."""
    configure_logging("warning")
    rows = [({str(name): value for name, value in event.items()}, label) for event, label in ImageSegments()]
    random.Random(0).shuffle(rows)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="labelsieve-demo-"))
        settings = Settings(budget=_BUDGET, data_dir=Path(folder))
        log = stack.enter_context(open_transport(settings))
        outputs = stack.enter_context(closing(log.reader([settings.topic("predictions"), settings.topic("requests")])))
        daemon = Daemon(settings)
        try:
            port = stack.enter_context(serve(settings.http.host, port, daemon.status))
        except OSError as error:
            raise UserError(f"cannot listen on {settings.http.host}:{port}: {error.strerror}") from None
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(daemon.run)
        stack.callback(daemon.stop)
        page, classes = f"http://{settings.http.host}:{port}/", len({label for _, label in rows})
        print(
            f"Image segments: {len(rows):,} events, {classes} classes. Budget: {_BUDGET} + {settings.advance} labels."
        )
        print(f"Watch it learn at {page}", flush=True)
        _SimulatedUser(settings, log, outputs, daemon, running).watch(rows, seconds)
        if seconds:
            print(f"{page} stays up for {seconds:g} s. Ctrl-C ends it sooner.", flush=True)
            with suppress(KeyboardInterrupt):
                time.sleep(seconds)


class _SimulatedUser:
    """The world outside the daemon: it sends events, labels what is requested, and knows the truth."""

    def __init__(
        self, settings: Settings, log: Transport, outputs: Reader, daemon: Daemon, running: Future[None]
    ) -> None:
        self._settings = settings
        self._log = log
        self._outputs = outputs
        self._daemon = daemon
        self._running = running
        self._truth: dict[str, str] = {}
        self._wrong: list[bool] = []
        self._labels = 0

    def watch(self, rows: Sequence[tuple[Event, str]], seconds: float) -> None:
        started = time.monotonic()
        print("\nevents  labels  query rate  recent error  error so far  its estimate from quizzes (95% interval)")
        for number, start in enumerate(range(0, len(rows), _BATCH), 1):
            batch = {f"e{index}": row for index, row in enumerate(rows[start : start + _BATCH], start)}
            self._truth |= {identifier: label for identifier, (_, label) in batch.items()}
            self._send("events", [{"id": identifier, **event} for identifier, (event, _) in batch.items()])
            self._send("labels", self._read_outputs())
            time.sleep(max(started + seconds * (start + len(batch)) / len(rows) - time.monotonic(), 0))
            if number % _BATCHES_PER_LINE == 0:
                self._print_line()
        print(f"\nThe daemon paid for {self._labels} labels. It saw no others: the two error columns use all of them.")

    def _send(self, topic: str, bodies: Sequence[Event]) -> None:
        self._log.append([Message(self._settings.topic(topic), None, msgspec.json.encode(body)) for body in bodies])
        while not (self._daemon.caught_up() and self._has_newest_model()):
            if self._running.done():
                self._running.result()
            time.sleep(0.01)

    def _has_newest_model(self) -> bool:
        status = self._daemon.status()
        return bool(status.scorer and status.learner and status.scorer.model_version == status.learner.model_version)

    def _read_outputs(self) -> list[Event]:
        """Mark the new predictions, and return answers to the new requests."""
        answers = []
        while records := self._outputs.read(1000, 0):
            for record in records:
                if record.topic == self._settings.topic("requests"):
                    request = msgspec.json.decode(record.value or b"", type=Request)
                    answers.append({"id": request.id, "label": self._truth[request.id]})
                else:
                    served = msgspec.json.decode(record.value or b"", type=Prediction)
                    self._wrong.append(served.prediction != self._truth[served.id])
        self._labels += len(answers)
        return answers

    def _print_line(self) -> None:
        learner, events = self._daemon.status().learner, len(self._wrong)
        recent = self._wrong[-_BATCH * _BATCHES_PER_LINE :]
        estimate = describe(learner.figures.served) if learner else None
        print(
            f"{events:>6,}{self._labels:>8}{self._labels / events:>12.1%}{sum(recent) / len(recent):>14.1%}"
            f"{sum(self._wrong) / events:>14.1%}  {estimate or 'not known yet'}",
            flush=True,
        )
