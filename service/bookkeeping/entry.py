"""One event that was asked about or labelled, with its votes."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from labelsieve.learners.risk.quiz_estimators import hold_out_probability
from labelsieve.service.serving.remarks import Remarks
from labelsieve.service.storage.tables import Store, TrackedDict
from labelsieve.service.tasks.known import CLASSIFICATION, REGRESSION
from labelsieve.streams.messages import Example, MachineRequest, Request, Value, Vote, is_quiz

RequestKind = Literal["learn", "quiz", "unrequested"]
State = Literal["wanted", "open", "expired", "closed"]
"""A wanted request is made when the budget allows."""


class MachineTurn(msgspec.Struct, array_like=True, gc=False):
    """The request to the machine."""

    reason: Literal["pick", "quiz", "spot", "again"]
    """A spot is an event drawn at random, for the figures."""
    state: State = "closed"
    opened_at: float = 0.0


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    serial: int
    kind: RequestKind
    event: bytes
    state: State
    """Of the request to people."""
    opened_at: float = 0.0
    label: Value | None = None
    """The consensus of the votes."""
    revision: int = 0
    """When `training_label` last changed, on the ledger's count."""
    prediction: Value | None = None
    expected_loss: float = 1.0
    position: int | None = None
    """Where a learning request stands in the stream, if it was chosen before its stratum's quiz was drawn."""
    reserved: bool = False
    """It may still become its stratum's quiz, so it is not learned yet."""
    probability: float | None = None
    """A quiz's chance of having been drawn."""
    width: float = 1.0
    lottery: float = 1.0
    """A uniform number that decides, with the answer, whether a quiz is held out."""
    surplus: bool = False
    """Nobody requested the label, and the model has no use for more of its class yet."""
    stored_apart: bool = False
    """Its event is large, and has a row of its own: shuffling an import changes thousands of entries at once."""
    remarks: Remarks = Remarks()
    place: int | None = None
    """A position in the stratum of any request's event."""
    retrospective: bool = False
    revisit: bool = False
    """A quiz on a past disagreement with the current model. It is held out, and says nothing about drift."""
    votes: tuple[Vote, ...] = ()
    """Oldest first, and one for each labeller."""
    verdict: Value | None = None
    """What people say, without a machine, an outcome or the model. The figures rest on it."""
    trust: float = 1.0
    """How much the label counts in training."""
    weighed: bool = True
    """False while it has votes that no review has seen."""
    asked: bool = True
    """Whether people have had a request for it."""
    round: int = 1
    """It counts the requests to people. Votes that came before the first one make a round too."""
    machine: MachineTurn | None = None
    key: bytes | None = None
    """Of the event's record, for its requests."""

    @property
    def machine_label(self) -> Value | None:
        return next((vote.label for vote in reversed(self.votes) if vote.source == "machine" and vote.stands), None)

    @property
    def is_quiz(self) -> bool:
        return is_quiz(self.kind, self.probability)

    @property
    def is_outcome(self) -> bool:
        """Whether nothing but an outcome stands behind its label."""
        return self.verdict is None and self.label is not None and self.machine_label is None

    @property
    def wrong(self) -> bool:
        label = self.machine_label if self.verdict is None else self.verdict
        task = CLASSIFICATION if isinstance(label, str | None) else REGRESSION
        return task.is_mistake(self.prediction, label, self.expected_loss)

    @property
    def awaits_people(self) -> bool:
        """It is a quiz, and has to stay fit to test the model until they have answered."""
        return self.lottery < 1 and self.verdict is None and self.state != "closed"

    @property
    def held_out(self) -> bool:
        if self.reserved or self.revisit or self.awaits_people:
            return True
        return self.lottery < 1 and self.lottery < hold_out_probability(self.wrong, self.width)

    @property
    def training_label(self) -> Value | None:
        # Outcomes come for some classes only, so they cannot stand in for the answers that are awaited.
        unfair = self.surplus or (self.kind != "unrequested" and self.is_outcome)
        return None if unfair or not self.trust or self.held_out else self.label

    def request(self) -> Request:
        answered_by = [vote.labeller for vote in self.votes if vote.source == "person" and vote.stands]
        return Request(self.id, *self._asked(), self.round, answered_by)

    def machine_request(self) -> MachineRequest:
        return MachineRequest(self.id, *self._asked())

    def example(self) -> Example:
        ended, event = self.round - (self.state in ("open", "expired")), msgspec.Raw(self.event)
        quiz = self.probability, self.retrospective
        return Example(self.id, self.label, self.kind, event, *quiz, self.votes, max(ended, 1))

    def _asked(self) -> tuple[str, msgspec.Raw, float | None, bool]:
        return "quiz" if self.kind == "quiz" else "learn", msgspec.Raw(self.event), self.probability, self.retrospective


class LargeEvent(msgspec.Struct, array_like=True, gc=False):
    event: bytes


def entry_tables(store: Store) -> tuple[TrackedDict[Entry], TrackedDict[LargeEvent]]:
    entries, large = store.table("entry", Entry), store.table("large", LargeEvent)
    entries.stored_form = lambda entry: replace(entry, event=b"{}") if entry.stored_apart else entry
    for entry in entries.rows():
        if entry.label is not None and not entry.votes:
            # Format 1 knows one labeller, and no times.
            entry.votes, entry.verdict = (Vote(None, "person", entry.label, None),), entry.label
            entry.asked = entry.kind != "unrequested"
        if entry.stored_apart and entry.id in large:
            entry.event = large[entry.id].event
        elif entry.stored_apart:
            del entries[entry.id]
    for orphan in large.keys() - entries.keys():
        del large[orphan]
    return entries, large
