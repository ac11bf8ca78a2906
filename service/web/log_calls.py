"""What the API does with the log: append events and labels, and hand out requests. Its methods block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from labelsieve.service.labelling.leases import Leases
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.known import TASKS
from labelsieve.service.topics import open_transport
from labelsieve.service.web.bodies import decoded, messages_in
from labelsieve.service.web.problems import ProblemError
from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Answer, Decoder, Forget
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Message, Request
from labelsieve.streams.options import LabelOptions
from labelsieve.streams.transport import Transport


class LogCalls:
    """It opens what it needs at the first call, and again after a failure or a reload."""

    def __init__(self, present_settings: Callable[[], Settings]) -> None:
        self._present_settings, settings = present_settings, present_settings()
        self._settings, self._decoder = settings, Decoder(settings.events)
        self._batch_decoder = BatchDecoder(self._decoder, settings.events)
        self._any_labels = settings.model_copy(update={"labels": LabelOptions()})
        self._log: Transport | None = None
        self._desk: tuple[OpenRequests, Leases] | None = None
        self._log_stack, self._desk_stack = ExitStack(), ExitStack()
        self._opening, self._at_the_desk = threading.Lock(), threading.Lock()

    def append_events(self, body: bytes) -> int:
        if not self._batch_decoder.from_json(messages := messages_in(body)):
            decoded(messages, self._decoder.event)
        return self._append([Message(self._settings.topic("events"), None, each) for each in messages])

    def append_labels(self, body: bytes) -> int:
        answers = decoded(messages := messages_in(body), self._decoder.answer)
        labels = [said.label if isinstance(said, Answer) else None for said in answers]
        with self._requests() as (requests, leases):
            read = requests.classes.reader()
            decoded(labels, lambda label: label is None or read(label), self._status_for)
            for said in answers:
                if isinstance(said, Answer) and said.reopen and said.labeller:
                    leases.keep(said.labeller, said.id, said.round)
        keys = (said.id.encode() if isinstance(said, Answer | Forget) else None for said in answers)
        return self._append(
            [Message(self._settings.topic("labels"), *pair) for pair in zip(keys, messages, strict=True)]
        )

    def open_requests(self, limit: int, labeller: str | None) -> list[Request]:
        with self._requests() as (requests, leases):
            return list(requests.open.values())[:limit] if labeller is None else leases.take(requests, labeller, limit)

    def task(self, labeller: str | None) -> dict[str, Any]:
        with self._requests() as (requests, _):
            known, rules = requests.classes, self._settings.class_rules
            is_open = self._settings.task == "classification" and not rules.classes
            return {
                "task": self._settings.task,
                "classes": [{"name": name, "description": text} for name, text in known.descriptions.items()],
                "takes_new_classes": is_open and len(known.names) < rules.max_classes,
                "open_requests": len(requests.open if labeller is None else requests.open_for(labeller)),
            }

    def close(self) -> None:
        """Unless a call is stuck in the log: the process is about to end anyway."""
        if self._at_the_desk.acquire(timeout=1):
            self._desk_stack.close()
            self._log_stack.close()

    def _status_for(self, refused: object) -> int:
        """Whether a label is malformed in any stream, or only does not fit this one."""
        try:
            TASKS[self._settings.task].label_reader(self._any_labels)(refused)
        except BadMessageError:
            return 422
        return 409

    def _append(self, messages: list[Message]) -> int:
        with _as_problem():
            self._transport().append(messages)
        return len(messages)

    def _transport(self) -> Transport:
        with self._opening:
            self._log = self._log or self._log_stack.enter_context(open_transport(self._settings, create_topics=False))
            return self._log

    @contextmanager
    def _requests(self) -> Iterator[tuple[OpenRequests, Leases]]:
        with self._at_the_desk, _as_problem():
            try:
                if self._desk is None or self._settings is not self._present_settings():
                    self._desk_stack.close()
                    self._settings, self._desk = self._present_settings(), None
                    opened, log = self._desk_stack.enter_context, self._transport()
                    self._desk = (
                        opened(closing(OpenRequests(self._settings, log))),
                        opened(closing(Leases(self._settings, log))),
                    )
                self._desk[0].refresh()
                yield self._desk
            except UserError:
                self._desk = None
                self._desk_stack.close()
                raise


@contextmanager
def _as_problem() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise ProblemError(503, "log_unavailable", str(error)) from None
