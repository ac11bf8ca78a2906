"""Plays a script through `Sieve`, through the daemon's roles on the embedded log, or through `replay`."""

import json
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.situations.script import Row, Script
from labelsieve import Settings, Sieve
from labelsieve.ops.status import LearnerStatus
from labelsieve.service.daemon.learning_session import LearningSession
from labelsieve.service.daemon.scoring_session import ScoringSession
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.replay.run import Replay
from labelsieve.service.topics import open_transport
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import read_until

Said = tuple[Any, float | None]
"""A prediction and its confidence."""


class Played(NamedTuple):
    predictions: list[Said]
    status: LearnerStatus


class InPython:
    def __init__(self, settings: Mapping[str, Any], clock: Callable[[], float], folder: Path) -> None:
        self._sieve, self._clock, self._file = Sieve(clock=clock, **settings), clock, folder / "sieve"

    def process(self, events: Sequence[Event]) -> list[Said]:
        return [(each.prediction, each.confidence) for each in self._sieve.process(events)]

    def requests(self) -> list[tuple[str, Event]]:
        return [(request.id, request.event) for request in self._sieve.take_requests()]

    def learn(self, labels: Mapping[str, str | None]) -> None:
        self._sieve.learn(labels)

    def teach(self, rows: Sequence[Row]) -> None:
        self._sieve.teach([row.event for row in rows], [row.answer for row in rows])

    def restart(self) -> None:
        self._sieve.save(self._file)
        self._sieve = Sieve.load(self._file, clock=self._clock)

    def close(self) -> LearnerStatus:
        return self._sieve.status()


class InDaemon:
    """The daemon's two sessions, stepped in turn so that a run can be repeated."""

    def __init__(self, settings: Mapping[str, Any], clock: Callable[[], float], folder: Path) -> None:
        self._settings, self._clock = Settings(data_dir=folder, **settings), clock
        self._opened, self._sessions, self._numbers = ExitStack(), ExitStack(), count()
        self._log = self._opened.enter_context(open_transport(self._settings))
        self._readers = {
            topic: self._opened.enter_context(closing(self._log.reader([self._settings.topic(topic)])))
            for topic in ("predictions", "requests")
        }
        self.restart()

    def process(self, events: Sequence[Event]) -> list[Said]:
        self._send("events", events)
        return [(each["prediction"], each["confidence"]) for each in self._read("predictions")]

    def requests(self) -> list[tuple[str, Event]]:
        return [(request["id"], request["event"]) for request in self._read("requests")]

    def learn(self, labels: Mapping[str, str | None]) -> None:
        self._send("labels", [{"id": name, "label": label} for name, label in labels.items()])

    def teach(self, rows: Sequence[Row]) -> None:
        self._send("labels", [{"id": f"old-{next(self._numbers)}", "label": r.answer, "event": r.event} for r in rows])

    def restart(self) -> None:
        self._sessions.close()
        settings, log, never = self._settings, self._log, threading.Event()
        self._learning = self._sessions.enter_context(closing(LearningSession(settings, log, never, clock=self._clock)))
        self._scoring = self._sessions.enter_context(closing(ScoringSession(settings, log, Scorer(settings), never)))

    def close(self) -> LearnerStatus:
        self.restart()
        with self._opened, self._sessions:
            return self._learning.status()

    def _send(self, topic: str, bodies: Sequence[Event]) -> None:
        self._log.append([Message(self._settings.topic(topic), None, json.dumps(body).encode()) for body in bodies])
        for session in (self._scoring, self._learning):
            while session.step(timeout=0):
                pass
        self._learning.finish()

    def _read(self, topic: str) -> list[Any]:
        batches = read_until(self._readers[topic], self._log.ends([self._settings.topic(topic)]))
        return [json.loads(record.value or b"") for batch in batches for record in batch]


def play(script: Script, interface: str) -> Played | None:
    """None if the script needs more than the interface has: `replay` takes only a file of events with their answers."""
    settings = script.all_settings
    if interface == "replay":
        return _replayed(script, Settings(**settings))
    with tempfile.TemporaryDirectory() as folder:
        now = 0
        system = {"python": InPython, "daemon": InDaemon}[interface](settings, lambda: now, Path(folder))
        predictions, due, draw = list[Said](), deque[tuple[int, str, str | None]](), script.random()
        for now in range(0, len(script.rows), script.batch):
            for rows in script.taught.get(now, ()):
                system.teach(rows)
            # "label" is never a feature, and comes back in the request.
            batch = script.rows[now : now + script.batch]
            predictions += system.process([row.event | {"label": row.answer} for row in batch])
            due += [(now + script.delay, name, event["label"]) for name, event in system.requests()]
            answers = {}
            while due and due[0][0] <= now >= script.first_answer_at:
                _, name, answers[name] = due.popleft()
            for name in [name for name in answers if script.slips and draw.random() < script.slips]:
                due.appendleft((now, name, answers[name]))
                answers[name] = draw.choice(script.classes)
            if answers:
                system.learn(answers)
            if script.restart_every and now and now % script.restart_every == 0:
                system.restart()
        return Played(predictions, system.close())


def _replayed(script: Script, settings: Settings) -> Played | None:
    if script.taught or script.first_answer_at or script.restart_every or script.slips or settings.rate.per_second:
        return None
    predictions: list[Said] = []
    summary = Replay(settings, script.batch, script.delay).run(
        [[row.event | {"label": row.answer} for row in script.rows]],
        lambda _, scored: predictions.extend(zip(*scored[:2], strict=True)),
    )
    return Played(predictions, summary.learner)
