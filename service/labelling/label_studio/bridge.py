"""Keeps a Label Studio project in step with the log: open requests become tasks, and annotations become labels.

It compares states instead of passing events along, so any step may be cut short and run again. What it has said of
each task is committed in the same transaction as the label itself.
"""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from labelsieve.logs import Log
from labelsieve.service.labelling.bridging import UnavailableError, keep_bridging
from labelsieve.service.labelling.label_studio.client import REQUEST_SECONDS, LabelStudio, Project
from labelsieve.service.labelling.label_studio.forms import (
    labelling_form,
    request_id,
    task_data,
    task_labels,
    task_round,
)
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import TrackedDict
from labelsieve.service.tasks.known import TASKS
from labelsieve.service.topics import latest_values
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, Request
from labelsieve.streams.transport import Transport

log = Log(__name__)

FORMAT_VERSION = 2
IMPORT_GRACE_SECONDS = 2 * REQUEST_SECONDS
"""An import whose outcome is unknown may still be running, so it is not repeated for this long."""
_IMPORT_BATCH = 50
_OVERLAP = timedelta(seconds=10)
_FULL_SCAN_SECONDS = 60
_SKIPPER = "Label Studio"
"""Skips go by a name that has no vote to take back."""
_FORMAT_KEY = b"format"


class _Reported(msgspec.Struct):
    request_id: str
    label: Any = None
    """What format 1 sent, in nobody's name."""
    labels: dict[str, Any] = {}
    """By annotator."""
    round: int = 1

    @property
    def task_key(self) -> str:
        return _task_key(self.request_id, self.round)

    def changes_from(self, before: _Reported | None) -> list[tuple[str | None, Any]]:
        """The answers to send. A label of format 1 stands until its task changes."""
        earlier: dict[Any, Any] = before.labels if before else {}
        if before and before.label is not None:
            if (earlier and self.labels == earlier) or (not earlier and [*self.labels.values()][-1:] == [before.label]):
                self.label = before.label
                return []
            earlier = {None: before.label}
        given = [(name, label) for name, label in self.labels.items() if earlier.get(name) != label]
        return [*given, *((name, None) for name in earlier if name not in self.labels)]


def _task_key(identifier: str, number: int) -> str:
    return identifier if number == 1 else f"{identifier}\0{number}"


def state_topic(settings: Settings) -> str:
    """Also the name of the bridge's group."""
    return f"{settings.name}.label-studio"


def open_project(settings: Settings, transport: Transport, studio: LabelStudio, number: int | None) -> Project:
    """The project with this number; or else the one named after the stream, which is created if need be."""
    if number is not None:
        return studio.project(number)
    title = f"labelsieve: {settings.name}"[:50]
    if project := studio.find_project(title):
        return project
    if not TASKS[settings.task].has_classes:
        return studio.create_project(title, labelling_form(None))
    with closing(OpenRequests(settings, transport)) as requests:
        requests.refresh()
    if len(requests.classes.names) < 2:
        raise UserError(
            "A new project needs the classes to choose from. Declare them, as in "
            """LABELSIEVE_LABELS__CLASSES='["spam", "ham"]', or name a project of your own with --project."""
        )
    return studio.create_project(title, labelling_form(requests.classes.names))


def run_bridge(
    settings: Settings,
    transport: Transport,
    studio: LabelStudio,
    project: Project,
    interval: float | None,
    stop: threading.Event,
) -> None:
    """Step every `interval` seconds until stopped, through any outage of either side. None steps once."""
    opened = partial(Bridge, settings, transport, studio, project, stop)
    keep_bridging(settings, transport, state_topic(settings), opened, interval, stop)


class Bridge:
    """Lasts until a TransportError."""

    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        studio: LabelStudio,
        project: Project,
        stop: threading.Event,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._stream, self._topic = settings.name, state_topic(settings)
        self._studio, self._project, self._stop, self._clock = studio, project, stop, clock
        self._changed_since: datetime | None = None
        self._next_full_scan = 0.0
        with ExitStack() as opened:
            # Fence first: a predecessor could otherwise commit after the state is read.
            self._writer = opened.enter_context(closing(transport.writer(self._topic)))
            saved = {record.key or b"": record.value for record in latest_values(transport, self._topic, stop)}
            if (saved.get(_FORMAT_KEY) or b"1") not in (b"%d" % each for each in range(1, FORMAT_VERSION + 1)):
                raise UserError(f"{self._topic} was written by a newer labelsieve. Upgrade this one.")
            # A Label Studio that is set up afresh uses the same numbers again.
            scope = f"{project.id}@{project.created_at}"
            rows = {key.decode(errors="replace"): value for key, value in saved.items()}
            self._reported = TrackedDict(f"{scope}/task", _Reported, rows)
            self._importing = TrackedDict(f"{scope}/importing", float, rows)
            self._requests = opened.enter_context(closing(OpenRequests(settings, transport)))
            self.close = opened.pop_all().close

    def step(self) -> None:
        self._take_annotations()
        if self._import_requests():
            self._take_annotations()

    def _take_annotations(self) -> None:
        started = self._clock()
        # Only a scan of all tasks shows which were deleted.
        since = None if started >= self._next_full_scan else self._changed_since
        self._studio.project(self._project.id)
        next_since = self._studio.clock - _OVERLAP
        found = {
            str(task.id): (_Reported(identifier, None, task_labels(task), task_round(task)), bool(task.annotations))
            for task in self._studio.tasks(self._project, since)
            if (identifier := request_id(self._stream, task))
        }
        self._requests.refresh()
        labels, given_up = list[Message](), list[_Reported]()
        for key, (now, annotated) in found.items():
            self._importing.pop(now.task_key, None)
            before = self._reported.get(key)
            # Without an annotation the task is back in Label Studio's queue.
            changes = [
                self._requests.answer(now.request_id, label, not annotated, labeller, now.round)
                for labeller, label in now.changes_from(before)
            ]
            if now != before:
                self._reported[key] = now
            labels += changes
            request = self._requests.open.get(now.request_id)
            if annotated and not changes and request and now.labels.keys() <= set(request.answered_by):
                given_up.append(now)
        if since is None:
            given_up += [self._reported.pop(key) for key in list(self._reported) if key not in found]
            self._next_full_scan = started + max(_FULL_SCAN_SECONDS, 20 * (self._clock() - started))
        answered = {message.key for message in labels}
        unanswered = {(each.request_id, each.round) for each in given_up if each.request_id.encode() not in answered}
        skips = [skip for name, number in sorted(unanswered) for skip in self._requests.skip(name, _SKIPPER, number)]
        self._commit([*labels, *skips])
        self._changed_since = next_since
        if labels or skips:
            log.info("took annotations", labels=len(labels), skips=len(skips))

    def _import_requests(self) -> bool:
        self._requests.refresh()
        overdue = [key for key, at in self._importing.items() if abs(self._clock() - at) > IMPORT_GRACE_SECONDS]
        if overdue:
            # Look at every task before concluding that these never arrived.
            self._next_full_scan = 0.0
            self._take_annotations()
            for identifier in overdue:
                self._importing.pop(identifier, None)
        present = {each.task_key for each in self._reported.rows()} | set(self._importing)
        missing = iter([each for each in self._requests.open.values() if _task_key(each.id, each.round) not in present])
        count = 0
        while not self._stop.is_set() and (batch := list(islice(missing, _IMPORT_BATCH))):
            self._importing.update({_task_key(request.id, request.round): self._clock() for request in batch})
            self._commit([])
            self._import(batch)
            count += len(batch)
        if count:
            log.info("made tasks", tasks=count)
        return count > 0

    def _import(self, batch: list[Request]) -> None:
        try:
            self._studio.import_tasks(self._project, [task_data(self._stream, request) for request in batch])
        except UnavailableError:
            raise
        except UserError:
            # It was refused outright, so the next run need not wait for it.
            for request in batch:
                del self._importing[_task_key(request.id, request.round)]
            self._commit([])
            raise

    def _commit(self, labels: list[Message]) -> None:
        changes = self._reported.changes() | self._importing.changes()
        state = [Message(self._topic, key.encode(), value) for key, value in changes.items()]
        if labels or state:
            self._writer.commit([*labels, *state, Message(self._topic, _FORMAT_KEY, b"%d" % FORMAT_VERSION)], {})
