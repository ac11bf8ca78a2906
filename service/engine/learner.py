"""The learner: turns candidates into requests and answers into a model. It does no I/O and reads no clock."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import msgspec
import numpy as np

from labelsieve.ops.advice import learner_advice
from labelsieve.ops.status import Figures, LearnerStatus, Moment
from labelsieve.service.answers.consensus import Consensus
from labelsieve.service.answers.intake import Answers
from labelsieve.service.answers.orders import Orders
from labelsieve.service.answers.review import Reviewer
from labelsieve.service.answers.waiting import WaitingLabels
from labelsieve.service.bookkeeping.budget import Budget, MakeBudget
from labelsieve.service.bookkeeping.candidates import CandidateWindow
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.forgotten import Forgotten
from labelsieve.service.bookkeeping.history import History
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.bookkeeping.uniform_sample import UniformSample
from labelsieve.service.class_changes import ClassChanges
from labelsieve.service.engine.automation import Automator
from labelsieve.service.engine.books import opening_books
from labelsieve.service.engine.desks import Desks
from labelsieve.service.engine.monitor import ModelMonitor
from labelsieve.service.engine.publishing import Publisher
from labelsieve.service.engine.quizzing import Quizzer
from labelsieve.service.engine.records import QuizRecords
from labelsieve.service.engine.wire import Heard, read_answers, read_report, vet_row
from labelsieve.service.quizzes.renaming import Renamer
from labelsieve.service.quizzes.revisits import Revisits
from labelsieve.service.quizzes.strata import Strata
from labelsieve.service.request_life import Outcome
from labelsieve.service.serving.quota import sample_share
from labelsieve.service.serving.scorer_reports import Report
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import SavedState, Store
from labelsieve.service.training.trainer import Trainer
from labelsieve.streams.decoding.decoder import Decoder, Event, Forget
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Example, Message, Output, Record, Request, Value, as_message
from labelsieve.streams.orders import Order, Retract

_FIGURES_SECONDS = 2.0, 10.0
_FIGURES_QUIZZES = 800, 4000
"""With many quizzes the figures take longer to work out, and change less with each."""
_LAST_SECOND = 2.0**37
"""A program may give any clock, and dates end."""


class Learner:
    def __init__(
        self,
        settings: Settings,
        saved: SavedState | None = None,
        targets: Sequence[Event] = (),
        budget: MakeBudget = Budget,
    ) -> None:
        """It takes the entries out of `saved`. `targets` are the events of `targets.file`."""
        self._settings = settings
        self._decoder = Decoder(settings.events)
        books = self._books = opening_books(settings, saved)
        store = self._store = Store(saved.entries if saved else None, partial(vet_row, self._decoder.redactor))
        self.forgotten = Forgotten(store)
        self._outbox: list[Output] = []
        self._quiz_mistakes: list[bool] = []
        self._must_refit = False
        self.patience: float | None = None
        """The seconds that a step waits for training. Past them it asks with the model that it has. None: no limit."""
        self.newly_redacted = False
        """Set by a step after which the earlier models hold what they must not."""
        self.event_bytes = 0.0
        """About as many as the scorers have read since this learner started."""
        self._event_size = 0.0
        counts = books.requests = Counter({"learn": 0, "quiz": 0} | books.requests)
        self._classes = ClassChanges(settings.labels, books.classes)
        self._renamer, settings = Renamer(self._classes), self._classes.applied_to(settings)
        self._budget = budget(settings, books.budget)
        self._strata = Strata(books.strata, store)
        self._ledger = Ledger(settings.requests, books.ledger, store, self._on_verdict)
        self._window = CandidateWindow(books.window, store)
        self._history = History(store)
        self._sample = UniformSample(books.sample, store)
        self._consensus = Consensus(settings, store, self._ledger, self._outbox)
        voting = self._consensus, self._classes
        self._answers = Answers(settings, books.answers, store, self._ledger, self._window, *voting, self._outbox)
        self._orders = Orders(self._ledger, *voting, not settings.machine_alone, bool(settings.machine.budget))
        self.trainer = Trainer(settings, books.trainer, self._ledger, self._sample, saved and saved.model, targets)
        task, inputs = self.trainer.fitting.task, self.trainer.inputs
        self._reviewer = Reviewer(books.review, store, self._ledger, self._consensus, task, inputs)
        self._revisits = Revisits(store, self._ledger)
        records = self._records = QuizRecords(
            settings, self._strata, self._revisits, self._ledger, self._sample, self.trainer
        )
        self._monitor = ModelMonitor(books.monitor, store, records)
        self._automator = Automator(books.automation, records, books.monitor.since)
        parts = self._ledger, self._window, self._strata, self.trainer
        self._desks = Desks(settings, books.machine, self._budget, counts, *parts)
        self._quizzer = Quizzer(self._desks.main, records, lambda: self.published_model().gate, self._desks.shadow)
        books.events = max(books.events, self._strata.open.start)
        self._publisher = publisher = Publisher(self._settings, books, self.trainer, self._automator, self._desks)
        self.published_model, self.new_model = publisher.published_model, publisher.new_model
        self.model_stage = publisher.model_stage
        self._now = books.clock.time or 0.0
        self._pseudo_regret: float | None = None
        self._figures, self._figures_stale, self._figures_due = Figures(), True, (0.0, 0.0)

    def process(self, records: Sequence[Record], now: float) -> list[Message]:
        """Take records of the candidates, labels and examples topics, and return the messages to write."""
        topic = self._settings.topic
        passed_on = (each for each in records if each.topic == topic("candidates"))
        reports = [read_report(each, self._decoder.redactor, self._answers.set_aside) for each in passed_on]
        others = (each for each in records if each.topic != topic("candidates"))
        answers = read_answers(others, self._decoder, topic("examples"), self._answers.reject)
        outputs = self.step(list(filter(None, reports)), answers, now)
        asked = (self._ledger.get(each.id) if isinstance(each, Request) else None for each in outputs)
        return [
            as_message(topic, each, entry.key if entry else None) for each, entry in zip(outputs, asked, strict=True)
        ]

    def step(
        self, reports: Sequence[Report], answers: Sequence[Heard], now: float, batch: int | None = None
    ) -> list[Output]:
        """Learn from the answers first, so that the candidates are judged by the newest model.

        `batch` is given where the reports stand for several batches of that size.
        """
        books, expired, now = self._books, self._ledger.books.expired, self._books.clock.advance(now)
        random = np.random.default_rng([self._settings.seed, books.events, books.ledger.revision])
        for key, value, fault in self._store.take_unreadable():
            row = Record(self._settings.topic("state"), 0, -1, None, value)
            self._answers.set_aside(row, BadMessageError("bad_state", f"{key}: {fault}"))
        self._follow_settings()
        moment = datetime.fromtimestamp(min(max(books.clock.reading, 0), _LAST_SECOND), UTC)
        for heard in answers:
            self._take_answer(heard, now, moment)
        reports = [self._renamer.report(self.forgotten.removed_from(report)) for report in reports]
        self._ledger.expire(now)
        self._desks.earn(sum(report.lot.events for report in reports), now, batch)
        self._take_reports(reports, now, random)
        self._answers.tidy(now)
        self._train(random, by_machine=bool(answers) and not self._ledger.answered_by_people)
        if self.trainer.revision:
            self._reviewer.review(at_once=any(isinstance(heard.said, Order) for heard in answers))
        self._ask(reports, now, random)
        self._train(random)
        self._window.trim(self._desks.balance)
        self._ledger.trim(self._needed_entries)
        self._figures_stale |= bool(reports or answers) or expired != books.ledger.expired
        self._figures_stale |= self._publisher.has_news
        self._automator.review(books.monitor.since, bool(answers) or expired != books.ledger.expired)
        self._publisher.publish()
        self._now = now
        outputs, self._outbox[:] = self._outbox.copy(), []
        return outputs

    @property
    def has_seen_events(self) -> bool:
        return self._books.events > 0

    @property
    def is_training(self) -> bool:
        return self.trainer.busy

    def quiet_events(self, asked_lately: bool) -> float:
        """Under a share: how many events can be taken in one step without putting off a learning request."""
        return self._desks.quiet_events(asked_lately)

    @property
    def waiting(self) -> WaitingLabels:
        return self._answers.waiting

    @property
    def is_search_due(self) -> bool:
        return self.waiting.is_search_due(self._now)

    def to_search_for(self) -> tuple[set[str], float]:
        """The ids that a search of the events topic should look for now, if one is due, and the time for `join`."""
        return self.waiting.ids() if self.is_search_due else set(), self._now

    def join(self, sought: Collection[str], began: float, found: Mapping[str, bytes | None]) -> None:
        """Take the result of that search. The next step learns the labels, and returns their examples."""
        allowed = {name: event for name, event in found.items() if not self.forgotten.name_of(name, event)}
        self._answers.join(allowed, self._now)
        self.waiting.note_search(sought, began)

    def holds(self, name: str) -> bool:
        return self._ledger.get(name) is not None

    def answered_by(self, name: str) -> list[str | None]:
        return entry.request().answered_by if (entry := self._ledger.get(name)) else []

    def examples(self) -> list[Example]:
        return [entry.example() for entry in self._ledger.by_age() if entry.votes]

    def changes(self, with_model: bool = True) -> SavedState:
        """What has changed since the last call. A model that is left out stays marked as changed."""
        model = self.trainer.save() if with_model else None
        return SavedState(msgspec.msgpack.encode(self._books), model, self._store.changes())

    def status(self, fresh: bool = False) -> LearnerStatus:
        """Unless `fresh`, the quiz figures may be some seconds old, and lack up to a third of the events."""
        books, sampler = self._books, self.trainer.sampler.status()
        seconds, events = self._figures_due
        if self._figures_stale and (fresh or self._now >= seconds or books.events >= events):
            (self._figures, self._pseudo_regret), self._figures_stale = self._monitor.figures(), False
            seconds = float(np.interp(books.requests["quiz"], _FIGURES_QUIZZES, _FIGURES_SECONDS))
            self._figures_due = self._now + seconds, 1.5 * books.events
        oldest = next(iter(self._ledger.people.open.values()), None)
        status = LearnerStatus(
            events=books.events,
            unpredicted=self._strata.unpredicted,
            requests=dict(books.requests),
            outcomes={outcome.value: self._answers.outcomes[outcome.value] for outcome in Outcome},
            rejected=dict(self._answers.rejected),
            expired=books.ledger.expired,
            open_requests=len(self._ledger.people.open),
            waiting_labels=len(self._answers.waiting),
            query_rate=books.budget.requested.per_event,
            gamma=books.budget.gamma,
            balance=self._budget.balance,
            classes=len(self.trainer.fitting.classes),
            label_counts=dict(self._ledger.class_labels),
            label_delays=books.answers.delays,
            oldest_open_seconds=max(self._now - oldest.opened_at, 0.0) if oldest else None,
            max_open=self._settings.requests.max_open,
            task=self._settings.task,
            measure=self.trainer.fitting.task.measure,
            budget=self._settings.budget,
            budget_share=self._budget.per_event if books.events or self._settings.rate.per_event else None,
            depth=sampler.depth,
            growths=sampler.growths,
            model_version=books.model_version,
            member_weights=dict(sampler.weights),
            eliminations=dict(sampler.eliminations),
            drifts=books.trainer.drifts,
            disputes=books.trainer.disputes,
            fields=self.trainer.encoding.census,
            unused_labels={
                "disputed": sampler.disputed_labels,
                "surplus": self._ledger.count_unrequested(surplus=True),
            },
            pseudo_regret_bound=self._pseudo_regret,
            settled=self._monitor.settled,
            figures=self._figures,
            automation=self._automator.standing and self._automator.status(self.published_model().gate),
            labellers=self._consensus.labellers(),
            doubted_labels=self._ledger.doubted,
            to_ask_again=len(self._ledger.people.wanted),
            machine=self._desks.machine_status(),
            label_trouble=self._answers.trouble(self._now),
            is_full=not self._ledger.people.free_slots,
            is_resting=self._is_resting,
            next_request=self._budget.next_request,
        )
        reason, advice = learner_advice(status)
        return replace(status, history=self._history.including(Moment.of(status)), reason=reason, advice=advice)

    @property
    def _is_resting(self) -> bool:
        return self._settings.requests.pause_when_settled and bool(self._monitor.settled)

    def _follow_settings(self) -> None:
        """After a start. It writes examples, and so has to be part of a step."""
        books, labels, redact = self._books, self._settings.labels, list(self._settings.events.redact)
        if books.classes.declared != (declared := list(map(str, labels.classes))):
            books.classes.declared, revision = declared, books.ledger.revision
            if self.trainer.fitting.task.has_classes:
                self._orders.follow_classes()
                self._answers.read_class_names()
                self._must_refit |= books.ledger.revision != revision
        if books.redacted != redact:
            if set(redact) - set(books.redacted):
                self._outbox += self.examples()
                self.newly_redacted = True
            books.redacted = redact

    def _take_answer(self, heard: Heard, now: float, moment: datetime) -> None:
        said = heard.said
        try:
            if isinstance(said, Forget):
                self._erase(said.id)
            elif isinstance(said, Order):
                self._carry_out(said)
            elif name := self.forgotten.name_of(said.id, said.event and bytes(said.event)):
                self._erase(name)
            elif isinstance(said, Example):
                self._answers.recover(said)
            else:
                self._answers.take(said, heard.record, now, moment)
        except BadMessageError as error:
            self._answers.reject(heard.record, error)

    def _carry_out(self, order: Order) -> None:
        if isinstance(order, Retract):
            self._orders.retract(order)
            self.waiting.revise(order.applied_to)
        elif not self.trainer.fitting.task.has_classes:
            raise BadMessageError("bad_change", "regression has no classes")
        else:
            self._orders.change_class(order)
            self._orders.follow_classes()
            self._renamer.state(self._store, self._ledger, self._strata)
            self._records.settings = self._classes.applied_to(self._settings)
            self.trainer.follow_classes(self._records.settings)
            self._must_refit = True
        self._answers.read_class_names()
        self._answers.count(Outcome.CHANGED)

    def _erase(self, identifier: str) -> None:
        self.forgotten.add(identifier)
        labelled = self._answers.erase(identifier)
        for name in dict.fromkeys([identifier, *labelled]):
            self._window.erase(name)
            self._strata.erase(name)
            self._revisits.erase(name)
            self._reviewer.erase(name)
            self._must_refit |= self._sample.erase(name) or bool(labelled)

    def _on_verdict(self, entry: Entry, earlier: Value | None) -> None:
        self._strata.recount(entry, earlier, -1)
        self._strata.recount(entry, entry.verdict, 1)
        if entry.probability is not None and entry.prediction is not None and earlier is None and not entry.revisit:
            self._quiz_mistakes.append(entry.wrong)

    def _take_reports(self, reports: Sequence[Report], now: float, random: np.random.Generator) -> None:
        books = self._books
        for report in reports:
            # The rest of a split report may follow another scorer's lot, so its place in the stream is unknown.
            position = books.events if report.lot.events else None
            books.events += report.lot.events
            for scored in (*report.candidates, *report.sample, *([report.draw.scored] if report.draw else [])):
                self._answers.match(scored.id, scored.event, now)
            for scored in report.candidates:
                if not self._ledger.find(scored.id, scored.event):
                    self._window.add(scored, position)
            chance = min(sample_share(books.events, self._budget.per_event), report.sample_share)
            for scored in report.sample:
                if random.random() < chance / report.sample_share:
                    self._sample.add(scored, books.events - 1)
                    self._desks.consider(scored, chance, books.events - 1, random)
            for scored in report.sample or report.candidates[:1]:
                self._event_size += (len(scored.event) - self._event_size) * (0.05 if self._event_size else 1)
            self.event_bytes += report.lot.events * self._event_size

    def _train(self, random: np.random.Generator, by_machine: bool = False) -> None:
        """`by_machine` says that a machine may have answered quizzes in the place of people."""
        mistakes, self._quiz_mistakes = self._quiz_mistakes, []
        self.trainer.note_quizzes(mistakes)
        self.trainer.catch_up(random, self.patience, at_once=self._must_refit)
        self._must_refit = False
        self._monitor.review(self._books.events, self._books.trainer.drifts, bool(mistakes) or by_machine)

    def _ask(self, reports: Sequence[Report], now: float, random: np.random.Generator) -> None:
        if self._is_resting:
            self._window.end_interval(keep_leftovers=False)
        draw = partial(self._quizzer.draw, reports, now, random)
        doubtful = self._reviewer.doubtful(self._books.answers.second_opinions, self._settings.requests.max_open)
        self._outbox += self._desks.ask(() if self._is_resting else doubtful, draw, now)

    def _needed_entries(self) -> tuple[set[int], set[str | None]]:
        quizzes = {drawn.quiz_id for stratum in self._strata.closed for drawn in stratum.quizzes}
        return set(self.trainer.sampler.held().tolist()), quizzes | {row.quiz_id for row, _ in self._revisits.entries()}
