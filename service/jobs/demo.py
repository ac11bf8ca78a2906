"""Feeds river's image-segment data to a real daemon on a scratch embedded log, and answers its requests."""

import random
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import msgspec
from river.datasets import ImageSegments

from labelsieve.ops.http import serve
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.replay.summary import describe
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, Prediction
from labelsieve.streams.transport import Reader, Transport

_BUDGET = "8%"
_BATCH = 77
_BATCHES_PER_LINE = 3


def run_demo(port: int, seconds: float, lingers: bool) -> None:
    """The stream is spread over `seconds`. If it `lingers`, the status page stays up for as long again."""
    rows = [({str(name): value for name, value in event.items()}, label) for event, label in ImageSegments()]
    random.Random(0).shuffle(rows)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="labelsieve-demo-"))
        settings = Settings(budget=_BUDGET, data_dir=Path(folder))
        log = stack.enter_context(open_transport(settings))
        served = stack.enter_context(closing(log.reader([settings.topic("predictions")])))
        requests = stack.enter_context(closing(OpenRequests(settings, log)))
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
        _SimulatedUser(settings, log, daemon, running).watch(rows, seconds, requests, served)
        if seconds and lingers:
            print(f"{page} stays up for {seconds:g} s. Ctrl-C ends it sooner.", flush=True)
            with suppress(KeyboardInterrupt):
                time.sleep(seconds)


@dataclass
class _SimulatedUser:
    """The world outside the daemon: it sends events, labels what is requested, and knows the truth."""

    settings: Settings
    log: Transport
    daemon: Daemon
    running: Future[None]

    def watch(self, rows: Sequence[tuple[Event, str]], seconds: float, requests: OpenRequests, served: Reader) -> None:
        started, topic, labels, wrong = time.monotonic(), self.settings.topic("events"), 0, list[bool]()
        print("\nevents  labels  query rate  true error, recent   so far  estimated error (95% interval)")
        for number, start in enumerate(range(0, len(rows), _BATCH), 1):
            batch = [{"id": f"e{row}", **event} for row, (event, _) in enumerate(rows[start : start + _BATCH], start)]
            self._send([Message(topic, None, msgspec.json.encode(event)) for event in batch])
            predictions = (msgspec.json.decode(each.value or b"", type=Prediction) for each in served.read(_BATCH, 0))
            wrong += [each.prediction != rows[int(each.id[1:])][1] for each in predictions]
            requests.refresh()
            self._send([requests.answer(name, rows[int(name[1:])][1]) for name in requests.open])
            labels += len(requests.open)
            time.sleep(max(started + seconds * len(wrong) / len(rows) - time.monotonic(), 0))
            if number % _BATCHES_PER_LINE == 0:
                self._print_line(labels, wrong)
        print(f"\nThe daemon paid for {labels} labels. It saw no others: the true error uses all of them.")

    def _send(self, messages: Sequence[Message]) -> None:
        self.log.append(messages)
        while not (self.daemon.caught_up() and self._has_newest_model()):
            if self.running.done():
                self.running.result()
            time.sleep(0.01)

    def _has_newest_model(self) -> bool:
        status = self.daemon.status()
        return bool(status.scorer and status.learner and status.scorer.model_version == status.learner.model_version)

    def _print_line(self, labels: int, wrong: Sequence[bool]) -> None:
        learner, recent = self.daemon.status().learner, wrong[-_BATCH * _BATCHES_PER_LINE :]
        estimate = (describe(learner.figures.served) if learner else None) or "not known yet"
        rates = f"{labels / len(wrong):>12.1%}{fmean(recent):>20.1%}{fmean(wrong):>9.1%}"
        print(f"{len(wrong):>6,}{labels:>8}{rates}  {estimate}", flush=True)
