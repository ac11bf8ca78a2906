"""Every so many votes, weighs the recent ones together: who is reliable, and which labels deserve another opinion.

People are judged by people's labels alone. By a machine's, they would be blamed for mending its systematic mistakes.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from labelsieve.learners.crowd.judge import Judge
from labelsieve.learners.crowd.weighing import Votes, weigh
from labelsieve.learners.interface import Columns, Matrix
from labelsieve.learners.risk.interval import Interval
from labelsieve.service.answers.consensus import Consensus, Finding, Standing, judged
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.storage.tables import Store
from labelsieve.service.tasks.base import Task
from labelsieve.streams.messages import Origin, Vote, Voter


class _Pace(NamedTuple):
    """In votes, but for `window`, which is in events."""

    soonest: int
    latest: int
    window: int


_PACES: dict[Origin, _Pace] = {"person": _Pace(8, 100, 3000), "machine": _Pace(20, 300, 1200)}
_GROWTH = 0.1
_PEOPLE_AMONG_MACHINE = 300
_WORTH_ANOTHER = 0.5
"""The doubt from which a second opinion teaches more than a new event, which is picked for being doubtful too."""
_QUIZ_BONUS = 0.2
"""A wrong answer to a quiz spoils the figures, and no new event mends that."""
_CROSS_CHECKS, _CROSS_CHECKED_SHARE = 3, 0.02
"""So many events get a second opinion anyway. Only those show how well people agree."""
_MOST_OPINIONS, _MOST_DOUBTS, _FIRST_SECOND_OPINIONS = 5, 300, 5
_ACTIVE_VOTES, _USEFUL_RELIABILITY = 200, 0.3
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class ReviewBooks(msgspec.Struct):
    reviewed: dict[str, int] = {}
    """By source: how many changes of votes the ledger had counted at the last review."""


class Doubt(msgspec.Struct, array_like=True):
    """It lapses when the entry is asked about, or its votes change."""

    id: str
    round: int


class Reviewer:
    def __init__(
        self,
        books: ReviewBooks,
        store: Store,
        ledger: Ledger,
        consensus: Consensus,
        task: Task,
        encode: Callable[[str, Sequence[Entry]], tuple[Columns, Matrix]],
    ) -> None:
        self._books, self._ledger, self._consensus, self._task, self._encode = books, ledger, consensus, task, encode
        self._doubts = store.table("doubts", list[Doubt])

    def review(self, at_once: bool = False) -> None:
        for source, pace in _PACES.items():
            changes = self._ledger.books.vote_changes.get(source, 0)
            fresh = changes - self._books.reviewed.get(source, 0)
            if fresh and (at_once or fresh >= min(max(_GROWTH * changes, pace.soonest), pace.latest)):
                self._books.reviewed[source] = changes
                self._review(source, pace.window)

    def doubtful(self, second_opinions_given: int, max_open: int) -> Iterator[Entry]:
        """The entries that a person should be asked about, the most pressing first.

        A second opinion is for somebody else. While few are given, few are left waiting.
        """
        most = min(_FIRST_SECOND_OPINIONS + second_opinions_given, max_open // 10)
        waiting = sum(entry.verdict is not None for entry in self._ledger.people.open.values())
        yield from islice(self._still_doubted("person"), max(most - waiting, 0))
        # Without a budget of its own, a machine is the one who answers people's requests.
        yield from (entry for entry in self._still_doubted("machine") if entry.machine)

    def _still_doubted(self, source: Origin) -> Iterator[Entry]:
        for doubt in self._doubts.get(source, ()):
            entry = self._ledger.get(doubt.id)
            if entry and entry.round == doubt.round and entry.weighed and entry.state == "closed":
                yield entry

    def erase(self, name: str) -> None:
        for source, doubts in list(self._doubts.items()):
            self._doubts[source] = [each for each in doubts if each.id != name]

    def _review(self, source: Origin, window: int) -> None:
        voters = [voter for voter in self._ledger.voters if voter[1] == source]
        if source == "person" and len(voters) < 2:
            self._trust_the_only_one(voters)
            return
        entries = self._oldest_first(source)
        newest, older = entries[-window:], [entry for entry in entries[:-window] if not entry.weighed]
        anchors = self._oldest_first("person")[-_PEOPLE_AMONG_MACHINE:] if source == "machine" else []
        for start in range(0, len(older), window):
            self._weigh(source, older[start : start + window], anchors)
        doubts = self._weigh(source, newest, anchors) if newest else []
        ranked = sorted(zip(doubts, newest, strict=True), key=lambda pair: -pair[0])
        wanted = self._for_second_opinions(ranked, newest) if source == "person" else (each for _, each in ranked)
        asked = (Doubt(entry.id, entry.round) for entry in wanted if source == "person" or not entry.round)
        self._doubts[source] = list(asked)[:_MOST_DOUBTS]

    def _trust_the_only_one(self, voters: Sequence[Voter]) -> None:
        """With nobody to compare with, mistakes cannot be told from hard events."""
        if self._doubts.pop("person", None) is not None:
            for voter in voters:
                self._consensus.rate(voter, None)
            for entry in self._oldest_first("person"):
                self._consensus.revise(entry, {})

    def _oldest_first(self, source: Origin) -> list[Entry]:
        """The entries whose label this source decides."""
        by_people = source == "person"
        entries = [each for each in self._ledger.by_age() if (each.verdict is not None) == by_people and each.votes]
        entries = [each for each in entries if by_people or each.machine_label is not None]
        return sorted(entries, key=lambda entry: entry.votes[-1].time or _LONG_AGO)

    def _weigh(self, source: Origin, entries: Sequence[Entry], anchors: Sequence[Entry]) -> list[float]:
        """Returns the doubt about each label. People's labels in `anchors` are taken as true."""
        cast = [(row, vote) for row, entry in enumerate(entries) for vote in _standing(entry, source)]
        cast.sort(key=lambda pair: pair[1].time or _LONG_AGO)
        numbers = {voter: number for number, voter in enumerate(dict.fromkeys(vote.voter for _, vote in cast))}
        rows = [row for row, _ in cast] + list(range(len(entries), len(entries) + len(anchors)))
        labellers = [numbers[vote.voter] for _, vote in cast] + [len(numbers)] * len(anchors)
        answers = self._task.encode([vote.label for _, vote in cast] + [each.verdict for each in anchors], [])
        judge = Judge(*self._encode(source, [*entries, *anchors]))
        weighed = weigh(Votes(np.array(rows), np.array(labellers), answers, len(anchors)), judge)
        for voter, number in numbers.items():
            intervals = (Interval(*each[number].tolist()) for each in (weighed.accuracy, weighed.recent_accuracy))
            self._consensus.rate(voter, Standing(weighed.reliability_now.item(number), *intervals))
        findings: list[dict[Voter, Finding]] = [{} for _ in entries]
        for (row, vote), *found in zip(cast, *(each.tolist() for each in weighed[:3]), strict=False):
            findings[row][vote.voter] = Finding(*found)
        doubts = []
        for entry, about in zip(entries, findings, strict=True):
            self._consensus.revise(entry, about)
            # Were quizzes asked again when the judge disagrees, the model would get second chances.
            is_quiz = entry.is_quiz and source == "person"
            decide = self._consensus.agreed if is_quiz else judged
            doubts.append(1 - decide(_standing(entry, source), about).right + _QUIZ_BONUS * is_quiz)
        return doubts

    def _for_second_opinions(self, ranked: Sequence[tuple[float, Entry]], entries: Sequence[Entry]) -> Iterator[Entry]:
        recent = {vote.voter for entry in entries[-_ACTIVE_VOTES:] for vote in _standing(entry, "person")}
        standings = ((voter, self._consensus.standing(voter)) for voter in recent)
        useful = {voter for voter, standing in standings if standing and standing.reliability > _USEFUL_RELIABILITY}
        checked = sum(entry.round > 1 or len(entry.votes) > 1 for entry in entries)
        checks = _CROSS_CHECKS + _CROSS_CHECKED_SHARE * len(entries) - checked
        for doubt, entry in ranked:
            if doubt < _WORTH_ANOTHER and checks <= 0:
                return
            votes = _standing(entry, "person")
            last_was_answered = any(vote.round == entry.round for vote in votes) and entry.state == "closed"
            is_used = not entry.surplus and all(vote.source != "outcome" for vote in entry.votes)
            if (
                last_was_answered
                and is_used
                and len(votes) < _MOST_OPINIONS
                and useful - {each.voter for each in votes}
            ):
                checks -= 1
                yield entry


def _standing(entry: Entry, source: Origin) -> list[Vote]:
    return [vote for vote in entry.votes if vote.source == source and vote.stands]
