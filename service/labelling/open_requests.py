"""A labeller's view of the log: which requests still have no answer, and how to answer one."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

import msgspec

from labelsieve.service.event_names import qualified
from labelsieve.service.labelling.following import Follower, KnownClasses
from labelsieve.service.request_life import Move, Stage, after_answer
from labelsieve.service.settings import Settings
from labelsieve.streams.decoding.decoder import Answer, Decoder, Forget, Said
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Message, Origin, Record, Request, Voter
from labelsieve.streams.orders import Rename, Retire
from labelsieve.streams.transport import Transport


class _Confirmed(NamedTuple):
    """What an example says of a request."""

    round: int
    voters: frozenset[Voter]
    """Who answered in that round."""


class OpenRequests:
    """Follows the requests and the answers of all labellers. It stores nothing: the log has it all."""

    def __init__(self, settings: Settings, transport: Transport) -> None:
        self._settings, self._decoder, self._topics = settings, Decoder(settings.events), Follower(settings, transport)
        self._sources: set[Origin] = {"person"} if settings.machine.budget else {"person", "machine"}
        self._confirmed: dict[str, _Confirmed] = {}
        """Examples come later than the answers, and outlast them."""
        self._forgotten: set[str] = set()
        self._answers: dict[str, list[tuple[int, Answer]]] = defaultdict(list)
        """By id; or, where the answer brought an event, by the name that only that event has."""
        self._order = count()
        self._unsettled: dict[str, tuple[Request, str]] = {}
        """Each with its event's name. An answered one stays until it is confirmed, as the learner may reject it."""
        self.classes = KnownClasses(settings)
        self.open: dict[str, Request] = {}
        """Oldest first, as of the last refresh."""
        self.close = self._topics.close

    def refresh(self) -> None:
        for record in self._topics.new_records("examples"):
            self._take_example(record)
        for record in self._topics.new_records("labels"):
            with suppress(BadMessageError):
                self._take_answer(self._decoder.answer(record.value))
        for record in self._topics.new_records("requests"):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                request = msgspec.json.decode(record.value or b"", type=Request)
                self._unsettled.pop(request.id, None)
                if not self._is_confirmed(request) or self._stage(request) is Stage.OPEN:
                    self._unsettled[request.id] = request, qualified(request.id, bytes(request.event))
        self.open = {}
        for name, (request, event_name) in list(self._unsettled.items()):
            if (stage := self._stage(request, event_name)) is Stage.OPEN:
                self.open[name] = request
            elif stage is not Stage.LABELLED or self._is_confirmed(request):
                del self._unsettled[name]

    def open_for(self, labeller: str | None) -> list[Request]:
        return [request for request in self.open.values() if labeller not in request.answered_by]

    def answer(
        self, identifier: str, label: object, reopen: bool = False, labeller: str | None = None, round: int = 1
    ) -> Message:
        """A message for the labels topic. With `reopen`, a null label makes the request open again."""
        about = {"reopen": reopen, "labeller": labeller, "round": round > 1 and round}
        return label_message(self._settings, identifier, label, {key: each for key, each in about.items() if each})

    def skip(self, identifier: str, labeller: str | None, round: int) -> list[Message]:
        """Nothing unless that request is open, and this labeller has no vote that a null would take back."""
        request = self.open.get(identifier)
        is_theirs = request and request.round == round and labeller not in request.answered_by
        return [self.answer(identifier, None, False, labeller, round)] if is_theirs else []

    def _take_example(self, record: Record) -> None:
        # The learner names each event that it forgets under an id.
        if record.value is None and record.key:
            self._forgotten.add(record.key.decode(errors="replace"))
        with suppress(BadMessageError):
            self.classes.take(example := self._decoder.example(record.value))
            votes = (vote for vote in example.all_votes if vote.round == example.round and vote.source in self._sources)
            # An example without a vote does not say whether its first request was opened again. The answer does.
            if (voters := frozenset(vote.voter for vote in votes)) or example.round > 1:
                self._confirmed[example.id] = _Confirmed(example.round, voters)
            else:
                self._confirmed.pop(example.id, None)

    def _take_answer(self, said: Said) -> None:
        if isinstance(said, Forget):
            self._forgotten.add(said.id)
        elif isinstance(said, Rename | Retire):
            self.classes.take(said)
        elif isinstance(said, Answer) and said.source in self._sources:
            name = said.id if said.event is None else qualified(said.id, said.event)
            self._answers[name].append((next(self._order), said._replace(event=None)))
            if said.reopen and said.id not in self._unsettled:
                # Settled requests are not kept, so the topic is read again.
                self._topics.rewind("requests")
                self._unsettled = {}

    def _is_confirmed(self, request: Request) -> bool:
        return request.id in self._confirmed and self._confirmed[request.id].round >= request.round

    def _stage(self, request: Request, event_name: str = "") -> Stage:
        if request.id in self._forgotten:
            return Stage.FORGOTTEN
        stage, voters = Stage.OPEN, set[Voter]()
        if self._is_confirmed(request):
            voters = set(self._confirmed[request.id].voters)
            stage = Stage.LABELLED if voters else Stage.SKIPPED
        earlier: set[Voter] = {(labeller, "person") for labeller in request.answered_by}
        for _, answer in sorted([*self._answers.get(request.id, ()), *self._answers.get(event_name, ())]):
            if answer.round == request.round and self._is_acceptable(answer):
                voter, move = (answer.labeller, answer.source), Move.of(answer.label, answer.reopen)
                stage, _ = after_answer(stage, move, voter in voters | earlier, bool(voters - {voter}))
                if answer.label is None:
                    voters, earlier = voters - {voter}, earlier - {voter}
                elif voter not in earlier:
                    voters.add(voter)
        return stage

    def _is_acceptable(self, answer: Answer) -> bool:
        """An answer that was taken before its class was retired has been confirmed."""
        try:
            return answer.label is None or self.classes.read(answer.label) is not None
        except BadMessageError:
            return False


def label_message(settings: Settings, identifier: str, label: object, about: dict[str, object]) -> Message:
    """With the time, since the learner may not read it for days."""
    body = {"id": identifier, "label": label, **about, "answered_at": datetime.now(UTC)}
    return Message(settings.topic("labels"), identifier.encode(), msgspec.json.encode(body))
