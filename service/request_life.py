"""The life of a request, as one table. The learner keeps its ledger by it, and labellers' tools follow it too."""

from collections.abc import Mapping
from enum import Enum, StrEnum, auto


class Stage(Enum):
    OPEN = auto()
    EXPIRED = auto()
    """It no longer counts towards `requests.max_open`. Labellers' tools read no clock, and still show it."""
    SKIPPED = auto()
    LABELLED = auto()
    FORGOTTEN = auto()


class Move(Enum):
    LABEL = auto()
    SAME_LABEL = auto()
    NULL = auto()
    REOPEN = auto()
    EXPIRE = auto()
    FORGET = auto()

    @classmethod
    def of(cls, label: object, reopen: bool = False, earlier: object = None) -> Move:
        if label is None:
            return cls.REOPEN if reopen else cls.NULL
        return cls.SAME_LABEL if label == earlier else cls.LABEL


class Outcome(StrEnum):
    """What became of one message on the labels topic."""

    LEARNED = "learned"
    HELD_OUT = "held_out"
    LATE = "late"
    EARLY = "early"
    UNREQUESTED = "unrequested"
    JOINED = "joined"
    FURTHER = "further"
    DUPLICATE = "duplicate"
    CORRECTED = "corrected"
    RETRACTED = "retracted"
    SKIPPED = "skipped"
    REOPENED = "reopened"
    UNMATCHED = "unmatched"
    REJECTED = "rejected"
    FORGOTTEN = "forgotten"
    CHANGED = "changed"


_TABLE: Mapping[tuple[Stage, Move], tuple[Stage, Outcome]] = {
    (Stage.OPEN, Move.LABEL): (Stage.LABELLED, Outcome.LEARNED),
    (Stage.OPEN, Move.NULL): (Stage.SKIPPED, Outcome.SKIPPED),
    (Stage.OPEN, Move.EXPIRE): (Stage.EXPIRED, Outcome.SKIPPED),
    (Stage.EXPIRED, Move.LABEL): (Stage.LABELLED, Outcome.LATE),
    (Stage.EXPIRED, Move.NULL): (Stage.SKIPPED, Outcome.SKIPPED),
    (Stage.EXPIRED, Move.REOPEN): (Stage.OPEN, Outcome.REOPENED),
    (Stage.SKIPPED, Move.LABEL): (Stage.LABELLED, Outcome.LATE),
    (Stage.SKIPPED, Move.REOPEN): (Stage.OPEN, Outcome.REOPENED),
    (Stage.LABELLED, Move.LABEL): (Stage.LABELLED, Outcome.CORRECTED),
    (Stage.LABELLED, Move.NULL): (Stage.SKIPPED, Outcome.RETRACTED),
    (Stage.LABELLED, Move.REOPEN): (Stage.OPEN, Outcome.REOPENED),
    **{(stage, Move.FORGET): (Stage.FORGOTTEN, Outcome.FORGOTTEN) for stage in Stage},
}


def after(stage: Stage, move: Move) -> tuple[Stage, Outcome]:
    """A move that is not in the table changes nothing."""
    return _TABLE.get((stage, move), (stage, Outcome.DUPLICATE))


def after_answer(stage: Stage, move: Move, voted: bool, others: bool) -> tuple[Stage, Outcome]:
    """With several labellers, who each change only their own answer.

    `voted` says whether this one has a vote for the event, and `others` whether anyone else has answered the request.
    """
    if voted:
        reached, outcome = after(Stage.LABELLED, move)
        if stage is Stage.LABELLED and not others:
            return reached, outcome
        return stage, Outcome.RETRACTED if outcome is Outcome.REOPENED else outcome
    if stage is Stage.LABELLED:
        return stage, Outcome.FURTHER if move is Move.LABEL else Outcome.DUPLICATE
    return after(stage, move)
