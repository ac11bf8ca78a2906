"""Answering requests in a terminal. Each answer is in the log before the next request is shown."""

import textwrap
from contextlib import closing, suppress
from shutil import get_terminal_size

from labelsieve.service.labelling.display import event_lines, printable
from labelsieve.service.labelling.leases import Leases
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.known import TASKS
from labelsieve.streams.decoding.class_labels import ClassNames
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Message, Request
from labelsieve.streams.transport import Transport, TransportError

_SKIP, _UNDO, _QUIT = ("/s", "/skip"), ("/u", "/undo"), ("/q", "/quit")
_MOST_NAME_WIDTH = 28


def label_in_terminal(settings: Settings, transport: Transport, labeller: str | None = None) -> None:
    with closing(OpenRequests(settings, transport)) as requests, closing(Leases(settings, transport)) as leases:
        desk = _Terminal(settings, transport, requests, leases, labeller)
        with suppress(EOFError, KeyboardInterrupt):
            while desk.take_turn():
                pass
        desk.lease(0)
    skipped = sum(label is None for _, label in desk.done)
    print(f"\nLabelled {len(desk.done) - skipped}, skipped {skipped}.")


class _Terminal:
    """Shows neither the model's guess nor a request's kind: any answer may count towards the risk estimate."""

    def __init__(
        self, settings: Settings, transport: Transport, requests: OpenRequests, leases: Leases, labeller: str | None
    ) -> None:
        self._settings, self._transport, self._requests = settings, transport, requests
        self._task, self._labeller = TASKS[settings.task], labeller
        self._leases: Leases | None = leases
        self._classes: list[str] = []
        """Only ever appended to, so that a class keeps its number while a person works."""
        self._undone: list[Request] = []
        self.done: list[tuple[Request, object]] = []

    def take_turn(self) -> bool:
        """Show a request and act on the reply. False when the person leaves."""
        request = self._undone[-1] if self._undone else next(iter(self.lease(1)), None)
        self._classes += [name for name in self._requests.classes.names if name not in self._classes]
        if request:
            self._show(request)
        elif self._requests.open_for(self._labeller):
            print("\nThe open requests are with other people. Enter looks again.  /undo  /quit")
        else:
            print("\nNo open requests. Enter looks again.  /undo  /quit")
        while (reply := input("> ").strip()) not in _QUIT:
            try:
                self._act(request, reply)
                return True
            except BadMessageError as error:
                print(printable(f"Not taken: {error.detail}."))
        return False

    def lease(self, count: int) -> list[Request]:
        """Kafka may not allow the topic for leases. One person can do without."""
        try:
            if self._leases:
                return self._leases.take(self._requests, self._labeller, count)
        except TransportError:
            raise
        except UserError as error:
            print(f"Others may be shown the same requests. {error}")
            self._leases = None
        self._requests.refresh()
        return self._requests.open_for(self._labeller)[:count]

    def _act(self, request: Request | None, reply: str) -> None:
        if reply in _UNDO:
            self._undo()
        elif request is None:
            if reply:
                raise _refusal("no request is shown; press Enter to look for one")
        elif reply in _SKIP:
            self._requests.refresh()
            self._answer(request, None, self._requests.skip(request.id, self._labeller, request.round))
        elif not reply:
            raise _refusal("type a label, /skip, /undo or /quit")
        else:
            label = self._class(reply) if self._task.has_classes else self._task.label_reader(self._settings)(reply)
            self._answer(
                request, label, [self._requests.answer(request.id, label, False, self._labeller, request.round)]
            )

    def _answer(self, request: Request, label: object, messages: list[Message]) -> None:
        del self._undone[-1:]
        if messages:
            self._transport.append(messages)
            self.done.append((request, label))
            print(printable(f"{request.id}: {'skipped' if label is None else label}"))

    def _undo(self) -> None:
        if not self.done:
            raise _refusal("there is nothing to undo")
        request, _ = self.done[-1]
        if self._leases:
            self._leases.keep(self._labeller, request.id, request.round)
        self._transport.append([self._requests.answer(request.id, None, True, self._labeller, request.round)])
        self.done.pop()
        self._undone.append(request)
        print(printable(f"{request.id}: taken back"))

    def _class(self, reply: str) -> str:
        changes = self._requests.classes.changes
        names = ClassNames(changes.applied_to(self._settings).class_rules, self._classes)
        name = changes.reading(names.resolve)(self._shortcuts().get(reply, reply))
        if name not in self._classes:
            if input(printable(f"Add the new class {name}? [y/N] ")).strip().lower() not in ("y", "yes"):
                raise _refusal("the class was not added")
            self._classes.append(name)
        return name

    def _shortcuts(self) -> dict[str, str]:
        """None where a class is itself a number, as 1 could then mean two things."""
        if any(name.isdigit() for name in self._classes):
            return {}
        return {str(number): name for number, name in enumerate(self._classes, 1) if self._is_in_use(name)}

    def _is_in_use(self, name: str) -> bool:
        changes = self._requests.classes.changes
        return changes.current(name) == name and not changes.was_retired(name)

    def _show(self, request: Request) -> None:
        waiting = len({each.id for each in (*self._requests.open_for(self._labeller), *self._undone)})
        print(f"\n── {printable(request.id)} ── {waiting:,} open")
        fields = [(printable(name), value) for name, value in event_lines(request.event)]
        width = min(max((len(name) for name, _ in fields), default=0), _MOST_NAME_WIDTH)
        room = max(get_terminal_size().columns - width - 5, 20)
        for name, value in fields:
            lines = [line for part in value.split("\n") for line in textwrap.wrap(printable(part), room)]
            print(f"  {name:<{width}}  " + f"\n{'':<{width + 4}}".join(lines))
        choices = [f"[{number}] {name}" for number, name in self._shortcuts().items()]
        choices = choices or list(filter(self._is_in_use, self._classes))
        hint = "  ".join(choices) or ("Type the class." if self._task.has_classes else "Type a number.")
        print(f"\n{printable(hint)}    /skip  /undo  /quit")


def _refusal(detail: str) -> BadMessageError:
    return BadMessageError("bad_label", detail)
