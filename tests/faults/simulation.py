"""A seeded schedule of real scorers and learners on the memory log, with crashes, lost replies and zombies."""

import json
import random
import threading
from collections import Counter

from labelsieve.service.daemon.learning_session import LearningSession
from labelsieve.service.daemon.scoring_session import ScoringSession
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.settings import Settings
from labelsieve.service.topics import learner_group, scorer_group
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import TransportError, reached
from tests.faults import traffic
from tests.faults.audit import Accounts, Stored, audit
from tests.faults.memory_log import Crash, MemoryLog

SHARE, ADVANCE, MACHINE_SHARE = 0.1, 5, 0.3
NEVER_STOP = threading.Event()


class Simulation:
    """Faults strike commit steps at `fault_rate`, and the step numbered `crash_at` is a crash."""

    def __init__(self, seed, moves=40, fault_rate=0.05, crash_at=None, strategy="ntk", team=False):
        """A `team` has several people and a machine."""
        self.settings = Settings(
            budget=f"{SHARE:.0%}",
            advance=ADVANCE,
            seed=seed,
            model={"strategy": strategy},
            requests={"expire_seconds": 60, "unmatched_seconds": 60},
            machine={"budget": f"{MACHINE_SHARE:.0%}" if team else None},
        )
        self.random = random.Random(seed)
        self.moves, self.fault_rate, self.crash_at = moves, fault_rate, crash_at
        self.labellers = traffic.TEAM if team else traffic.ONE_PERSON
        partitions = {self.settings.topic(short): 3 if short == "events" else 1 for short in self.settings.short_topics}
        self.log = MemoryLog(partitions, self.random, self._commit_step)
        self.steps, self.faults = [], 0
        self.now, self.fed, self.answered = 0.0, 0, Counter()
        self.scorers, self.learners = [None, None], [None, None]
        self.scoring = set()

    def run(self):
        """Play the schedule, let the survivors finish, and return the audit's findings."""
        moves = [self._feed, self._answer, self._score, self._learn, self._elect]
        for _ in range(self.moves):
            self.now += self.random.choice([0.01, 0.3, 2, 20])
            self.random.choices(moves, weights=[3, 3, 6, 6, 20 * self.fault_rate])[0]()
        self.fault_rate, self.crash_at, self.scheduled_steps = 0, None, len(self.steps)
        return audit(*self._finish(), SHARE, ADVANCE, MACHINE_SHARE)

    def _commit_step(self, name):
        self.steps.append(name)
        struck = self.random.random() < self.fault_rate
        if len(self.steps) - 1 == self.crash_at:
            self.faults += 1
            raise Crash
        if struck and name == "stall":
            self._stall_scorer()
        elif struck:
            self.faults += 1
            raise self.random.choice([Crash, TransportError])

    def _stall_scorer(self):
        """While one scorer is about to commit, the group moves on and another does its work."""
        if len(self.scoring) == 1:
            self.faults += 1
            (stalled,) = self.scoring
            self.log.members.reverse()
            self.log.generation += 1
            for _ in range(2):
                self._score(1 - stalled)

    def _feed(self):
        numbers = range(self.fed, self.fed + self.random.choice([1, 10, 40]))
        self.log.append([Message(self.settings.topic("events"), *traffic.event(n, self.random)) for n in numbers])
        self.fed = numbers.stop
        if self.random.random() < 0.3:
            early = json.dumps({"id": f"e{numbers.start}", "label": "low"}).encode()
            self.log.append([Message(self.settings.topic("labels"), None, early)])

    def _answer(self):
        for short, answers in self.labellers.items():
            for record in self.log.stored(self.settings.topic(short))[self.answered[short] :]:
                values = answers(json.loads(record.value), self.random)
                self.log.append([Message(self.settings.topic("labels"), None, value) for value in values])
                self.answered[short] += 1

    def _score(self, index=None):
        index = self.random.randrange(2) if index is None else index
        self.scoring.add(index)
        self._step(
            self.scorers, index, lambda: ScoringSession(self.settings, self.log, Scorer(self.settings), NEVER_STOP)
        )
        self.scoring.remove(index)

    def _learn(self, index=None):
        """The second learner, if there is one, has been replaced and does not know it."""
        index = self.random.randrange(1 + bool(self.learners[1])) if index is None else index
        self._step(
            self.learners, index, lambda: LearningSession(self.settings, self.log, NEVER_STOP, clock=self._clock)
        )

    def _elect(self):
        self.faults += 1
        self.learners[:] = [None, self.learners[0]]
        self._learn(0)

    def _clock(self):
        return self.now

    def _step(self, sessions, index, start):
        try:
            sessions[index] = sessions[index] or start()
            sessions[index].step(timeout=0)
        except Crash, TransportError:
            if sessions[index]:
                sessions[index].close()
            sessions[index] = None

    def _finish(self):
        topic, log = self.settings.topic, self.log
        self._answer()
        while not reached(log.committed(scorer_group(self.settings)), log.ends([topic("events")])):
            self._score()
        inputs = log.ends([topic("candidates"), topic("labels")])
        while not reached(log.committed(learner_group(self.settings)), inputs):
            self.now += 2
            self._learn(0)
        # From a fresh restore, so that the accounts are those that were stored.
        status = LearningSession(self.settings, log, NEVER_STOP, clock=self._clock).status()
        requests, labels = sum(status.requests.values()), sum(status.outcomes.values())
        stored = {short: log.stored(topic(short)) for short in self.settings.short_topics}
        topics = {short: [Stored(r.partition, r.offset, r.value) for r in records] for short, records in stored.items()}
        of_machine = status.machine.requests if status.machine else 0
        return topics, Accounts(status.events, requests, labels, status.waiting_labels, of_machine)
