"""Keeps a Label Studio project in step with the log: open requests become tasks, and annotations become labels.

It compares states instead of passing events along, so any step may be cut short and run again. What it has said of
each task is committed in the same transaction as the label itself.
"""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import msgspec

from labelsieve.logs import Log
from labelsieve.service.labelling.label_studio.client import REQUEST_SECONDS, LabelStudio, Project, UnavailableError
from labelsieve.service.labelling.label_studio.forms import labelling_form, request_id, task_data, task_label
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import TrackedDict
from labelsieve.service.tasks.known import TASKS
from labelsieve.service.topics import latest_values
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, Request
from labelsieve.streams.transport import AlreadyRunningError, Election, Topic, Transport, TransportError

log = Log(__name__)

FORMAT_VERSION = 1
IMPORT_GRACE_SECONDS = 2 * REQUEST_SECONDS
"""An import whose outcome is unknown may still be running, so it is not repeated for this long."""
_IMPORT_BATCH = 50
_OVERLAP = timedelta(seconds=10)
_FULL_SCAN_SECONDS = 60
_MOST_WAIT_SECONDS = 60
_FORMAT_KEY = b"format"


class _Reported(msgspec.Struct):
    request_id: str
    label: Any = None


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
    if len(requests.classes) < 2:
        raise UserError(
            "A new project needs the classes to choose from. Declare them, as in "
            """LABELSIEVE_LABELS__CLASSES='["spam", "ham"]', or name a project of your own with --project."""
        )
    return studio.create_project(title, labelling_form(requests.classes))


def run_bridge(
    settings: Settings,
    transport: Transport,
    studio: LabelStudio,
    project: Project,
    interval: float | None,
    stop: threading.Event,
) -> None:
    """Step every `interval` seconds until stopped, through any outage of either side. None steps once."""
    transport.create_topics([Topic(state_topic(settings), compacted=True, internal=True)])
    while not stop.is_set():
        try:
            with closing(_election(settings, transport)) as election:
                while not stop.is_set() and not (elected := election.elected()):
                    if interval is None and elected is False:
                        raise AlreadyRunningError(_already_running(settings))
                    stop.wait(0.25)
                with closing(Bridge(settings, transport, studio, project, stop)) as bridge:
                    if interval is None:
                        bridge.step()
                        return
                    _keep_stepping(bridge, election.elected, interval, stop)
        except TransportError as error:
            if interval is None:
                raise
            log.warning("interrupted; work resumes from the last commit", cause=str(error))
            stop.wait(1)


def _election(settings: Settings, transport: Transport) -> Election:
    try:
        return transport.election(f"{state_topic(settings)}.election", state_topic(settings))
    except AlreadyRunningError:
        raise AlreadyRunningError(_already_running(settings)) from None


def _already_running(settings: Settings) -> str:
    return f"Another bridge is already running for {settings.name}."


def _keep_stepping(bridge: Bridge, elected: Callable[[], bool | None], interval: float, stop: threading.Event) -> None:
    wait = interval
    while not stop.is_set() and elected():
        try:
            bridge.step()
            wait = interval
        except UnavailableError as error:
            wait = max(min(2 * wait, _MOST_WAIT_SECONDS), interval)
            log.warning("waiting for Label Studio", cause=str(error), seconds=wait)
        stop.wait(wait)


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
            if (saved.get(_FORMAT_KEY) or b"%d" % FORMAT_VERSION) != b"%d" % FORMAT_VERSION:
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
            str(task.id): (_Reported(identifier, task_label(task)), bool(task.annotations))
            for task in self._studio.tasks(self._project, since)
            if (identifier := request_id(self._stream, task))
        }
        self._requests.refresh()
        labels, given_up = [], []
        for key, (now, annotated) in found.items():
            self._importing.pop(now.request_id, None)
            before = self._reported.get(key)
            if now != before:
                self._reported[key] = now
            if now.label != (before.label if before else None):
                # Without an annotation the task is back in Label Studio's queue.
                labels.append((now.request_id, now.label, not annotated))
            elif annotated and now.label is None:
                given_up.append(now.request_id)
        if since is None:
            given_up += [self._reported.pop(key).request_id for key in list(self._reported) if key not in found]
            self._next_full_scan = started + max(_FULL_SCAN_SECONDS, 20 * (self._clock() - started))
        unanswered = set(given_up) - {name for name, _, _ in labels}
        skips = [skip for name in sorted(unanswered) for skip in self._requests.skip(name)]
        self._commit([*(self._requests.answer(*each) for each in labels), *skips])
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
        present = {each.request_id for each in self._reported.rows()} | set(self._importing)
        missing = iter([request for request in self._requests.open.values() if request.id not in present])
        count = 0
        while not self._stop.is_set() and (batch := list(islice(missing, _IMPORT_BATCH))):
            self._importing.update({request.id: self._clock() for request in batch})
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
                del self._importing[request.id]
            self._commit([])
            raise

    def _commit(self, labels: list[Message]) -> None:
        changes = self._reported.changes() | self._importing.changes()
        state = [Message(self._topic, key.encode(), value) for key, value in changes.items()]
        if labels or state:
            self._writer.commit([*labels, *state, Message(self._topic, _FORMAT_KEY, b"%d" % FORMAT_VERSION)], {})
