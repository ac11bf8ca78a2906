"""Keeps the model in step with the ledger and the sample. A long lesson is taken by a copy, beside the asking."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
from safetensors import SafetensorError

from labelsieve.learners.interface import Columns, Ints, Matrix, Sampler, SamplerStatus
from labelsieve.learners.members.label_store import reserve_capacity
from labelsieve.logs import Log
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.imports import ImportBooks, Imports
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.bookkeeping.uniform_sample import Sampled, UniformSample
from labelsieve.service.serving.fitted import Fitted, columns_of
from labelsieve.service.serving.leaning import leaning
from labelsieve.service.serving.published import pack_arrays, unpack_arrays
from labelsieve.service.serving.quota import SAMPLE_SIZE
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.service.training.fitting import Fitting
from labelsieve.service.training.lessons import DECODED_BYTES, Examples, Lesson, Pupil, decoded
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.encoding.encoder import Encoding, infer_encoding
from labelsieve.streams.encoding.fields import AnyField
from labelsieve.streams.encoding.leaks import leaking_fields
from labelsieve.streams.encoding.trials import Jury
from labelsieve.streams.sequences import in_parts

_FEW_LABELS = 500
"""Up to so many, even a fit from scratch is quick. So a correction gets one, and no lesson needs a copy."""
_MOST_ROUNDS = 4
_FEWEST_FOR_SHARES, _MOST_FOR_SHARES = 50, 1000

log = Log(__name__)


class TrainerBooks(msgspec.Struct):
    checked_revision: int = 0
    """The ledger's revision when the encoding was last checked."""
    drifts: int = 0
    disputes: int = 0
    temper: float = 1.0
    imports: ImportBooks = msgspec.field(default_factory=ImportBooks)


class _SavedModel(msgspec.Struct):
    options: str
    revision: int
    encoding: bytes
    classes: list[str]
    held: list[int]
    arrays: bytes
    format: int = 1


class _Underway(NamedTuple):
    pupil: Pupil
    lesson: Lesson
    taken: Future[bool]


class Trainer:
    def __init__(
        self,
        settings: Settings,
        books: TrainerBooks,
        ledger: Ledger,
        sample: UniformSample,
        saved: bytes | None,
        targets: Sequence[Event],
    ) -> None:
        self._settings, self._books, self._ledger, self._sample = settings, books, ledger, sample
        self._pupil = Pupil(settings, targets)
        self._underway: _Underway | None = None
        self._refit_due, self._quiz_mistakes = False, list[bool]()
        self.changes = 0
        """Counts the changes to what `fitted` returns."""
        self.refits = 0
        self._saved_changes: int | None = None
        self._vectors: dict[str, dict[int, Matrix]] = {}
        self._fitted: dict[tuple[int, bool], Fitted | None] = {}
        self._imports = Imports(books.imports, ledger, self._class_shares)
        if saved is None or not self._restore(saved):
            self._pupil.take(self._from_scratch(self._infer_encoding([]), held=()))
            self.changes = self.refits = 1

    @property
    def fitting(self) -> Fitting:
        return self._pupil.fitting

    @property
    def sampler(self) -> Sampler:
        return self._pupil.fitting.sampler

    @property
    def encoding(self) -> Encoding:
        return self._pupil.encoding

    @property
    def revision(self) -> int:
        return self._pupil.revision

    @property
    def sampled(self) -> list[Sampled]:
        """The uniform sample, as the model last saw it."""
        return self._pupil.sampled

    @property
    def unlabelled(self) -> Matrix:
        return self._pupil.unlabelled

    @property
    def busy(self) -> bool:
        return self._underway is not None

    def catch_up(self, random: np.random.Generator, patience: float | None, at_once: bool = False) -> None:
        """Learn what has changed. A lesson that takes over `patience` seconds goes on, and a later call takes it up.

        `at_once` fits from scratch and waits: no model with an erased event or a retired class may be published again.
        """
        patience, self._refit_due = None if at_once else patience, self._refit_due or at_once
        self._collect(None if patience is None else 0)
        # A model that has learned unfair labels misjudges what is fair, and does so less with each round.
        for turn in range(_MOST_ROUNDS):
            if self.busy or (not self._imports.review(self._sample.arrivals) and turn and not self._refit_due):
                break
            if lesson := self._next_lesson(random):
                self._give(lesson, patience)

    def follow_classes(self, settings: Settings) -> None:
        self._collect(None)
        self.fitting.follow(settings)
        self._fitted = {}

    def note_quizzes(self, mistakes: Sequence[bool]) -> None:
        self._quiz_mistakes += mistakes
        if self._quiz_mistakes and not self.busy:
            before = self.sampler.status()
            self.sampler.note_quizzes(np.array(self._quiz_mistakes, dtype=np.bool_))
            self._count_changes(before)
            self._quiz_mistakes, self._saved_changes = [], None

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        self.sampler.decided(candidates, serials)
        if not self.sampler.steered:
            self._saved_changes = None

    def fitted(self, distilled: bool = False) -> Fitted | None:
        """The same object until the model changes, so that what is worked out for it is worked out once."""
        if (key := (self.changes, distilled)) not in self._fitted:
            fitted = self.fitting.fitted(self._pupil.encoding, distilled)
            self._fitted = {known: each for known, each in self._fitted.items() if known[0] == self.changes}
            self._fitted[key] = fitted and replace(fitted, temper=self._books.temper)
        return self._fitted[key]

    def leaning(self) -> dict[str, float]:
        return leaning(fitted, self.unlabelled) if (fitted := self.fitted()) else {}

    def leaks(self) -> list[str]:
        entries = self._newest_entries()
        labels = [entry.label for entry in entries if entry.label is not None]
        return leaking_fields(self.encoding.fields, decoded(entry.event for entry in entries), labels)

    def temper(self, power: float) -> None:
        self.changes += power != self._books.temper
        self._books.temper = power

    def encode(self, events: Iterable[bytes]) -> Matrix:
        return self._pupil.encode(events)

    def vectors(self, purpose: str, entries: Sequence[Entry]) -> Matrix:
        """The entries' inputs. Those of the last call for the same purpose are not encoded again."""
        return self._encoded(purpose, [(entry.serial, entry.event) for entry in entries], {})

    def inputs(self, purpose: str, entries: Sequence[Entry]) -> tuple[Columns, Matrix]:
        """As `vectors`, for entries whose serials may yet change."""
        x = self._encoded(purpose, [(hash(entry.event), entry.event) for entry in entries], {})
        return columns_of(self._pupil.encoding), x

    def sample_vectors(self, rows: Sequence[Sampled]) -> Matrix:
        seen = {row.arrival: x for row, x in zip(self.sampled, self.unlabelled, strict=True)}
        return self._encoded("sample", [(row.arrival, row.event) for row in rows], seen)

    def save(self) -> bytes | None:
        """The model's state, if it has changed since the last call."""
        if self._saved_changes == self.changes:
            return None
        self._saved_changes = self.changes
        encoding, arrays = self._pupil.encoding.to_json(), pack_arrays(self.sampler.arrays())
        held = self.sampler.held().tolist()
        return msgspec.msgpack.encode(
            _SavedModel(self._options(), self.revision, encoding, self.fitting.classes, held, arrays, FORMAT_VERSION)
        )

    def _encoded(self, purpose: str, events: Sequence[tuple[int, bytes]], at_hand: dict[int, Matrix]) -> Matrix:
        known = self._vectors.get(purpose, {}) | at_hand
        new = {key: event for key, event in events if key not in known}
        if new or not events:
            fresh = self.encode(new.values())
            known |= {key: row.copy() for key, row in zip(new, fresh, strict=True)}
            if not events:
                return fresh
        self._vectors[purpose] = {key: known[key] for key, _ in events if key not in at_hand}
        return np.stack([known[key] for key, _ in events])

    def _next_lesson(self, random: np.random.Generator) -> Lesson | None:
        books, revision, sample = self._books, self._ledger.books.revision, None
        entries, gone = self._ledger.take_unlearned(), self._ledger.take_withdrawn()
        # A consensus changes often, and the label that it had was no slip that must leave no trace.
        reconsidered = {entry.serial for entry in entries if len(entry.votes) > 1}
        refit = self._refit_due or self._imports.deal_due or gone is None
        refit = refit or (bool(gone and gone - reconsidered) and self._is_small(0))
        # With no stream, labels are all that there is to infer the fields from.
        least = 10 if self.sampled else 1
        labels_grown = revision - books.checked_revision >= max(least, min(books.checked_revision, 100), revision // 10)
        if refit or labels_grown or self._sample.refresh_due:
            books.checked_revision, books.imports.shares = revision, None
            self._sample.refresh(random)
            newer, sample = self._infer_encoding(self._pupil.encoding.fields), self._sample.rows()
            if refit or self._pupil.encoding.outdated_by(newer):
                return self._from_scratch(newer, self.sampler.held().tolist())
        retrusted = self._ledger.take_retrusted()
        if not (entries or gone or retrusted or sample is not None):
            return None
        new, corrected = ([each for each in entries if (each.serial in (gone or ())) == was] for was in (False, True))
        lesson = Lesson(revision, self._examples(new), sample)
        if retrusted:
            examples = self._examples(retrusted)
            lesson = lesson._replace(retrusted=(examples.serials, examples.trust))
        if gone:
            return lesson._replace(gone=list(gone), corrected=self._examples(corrected))
        return lesson

    def _from_scratch(self, encoding: Encoding, held: Iterable[int]) -> Lesson:
        """With the labels that the model held, and as many of the newest as it can hold."""
        self._imports.deal()
        self._ledger.take_unlearned()
        self._ledger.take_withdrawn()
        self._ledger.take_retrusted()
        entries, serials, self._refit_due = self._training_entries(), set(held), False
        newest = reserve_capacity(self._settings.model.capacity, len(encoding.centres))
        entries = [entry for entry in entries[:-newest] if entry.serial in serials] + entries[-newest:]
        log.debug("fitting the model from scratch", labels=len(entries), columns=len(encoding.centres))
        return Lesson(self._ledger.books.revision, self._examples(entries), self._sample.rows(), encoding)

    def _give(self, lesson: Lesson, patience: float | None) -> None:
        # The paper's rule records each decision in its model, so a copy would miss some.
        if (
            patience is None
            or self._settings.model.recipe.self_contained
            or self._is_small(len(lesson.examples.events))
        ):
            before = self.sampler.status()
            self._after(lesson, self._pupil.take(lesson), before)
        else:
            twin, worker = self._pupil.fork(), ThreadPoolExecutor(1, "training")
            self._underway = _Underway(twin, lesson, worker.submit(twin.take, lesson))
            worker.shutdown(wait=False)
            self._collect(patience)

    def _collect(self, patience: float | None) -> None:
        if self._underway and wait([self._underway.taken], patience).done:
            before, (self._pupil, lesson, taken), self._underway = self.sampler.status(), self._underway, None
            self._after(lesson, taken.result(), before)
            self.note_quizzes([])

    def _after(self, lesson: Lesson, taken: bool, before: SamplerStatus) -> None:
        if lesson.encoding or lesson.gone:
            self._vectors, self.refits = {}, self.refits + 1
        self._refit_due |= not taken
        self._count_changes(before)
        self.changes += 1

    def _is_small(self, further_labels: int) -> bool:
        return len(self.sampler.held()) + further_labels <= _FEW_LABELS

    def _class_shares(self) -> dict[str, float]:
        """An unsure model overrates rare classes in probabilities and common ones in picks. The larger counts."""
        fitted = self.fitted() if len(self.unlabelled) >= _FEWEST_FOR_SHARES and len(self.sampler.held()) else None
        if fitted is None or len(fitted.classes) < 2:
            return {}
        outputs = fitted.predict_encoded(self.unlabelled[:: len(self.unlabelled) // _MOST_FOR_SHARES + 1]).outputs
        picked = np.bincount(outputs.argmax(axis=1), minlength=outputs.shape[1]) / len(outputs)
        return dict(zip(fitted.classes, np.maximum(outputs.mean(axis=0), picked).tolist(), strict=True))

    def _restore(self, blob: bytes) -> bool:
        """Continue from a saved model, which may be older than the ledger. False if it cannot be used."""
        pupil = self._pupil
        try:
            saved = msgspec.msgpack.decode(blob, type=_SavedModel)
            entries = {entry.serial: entry for entry in self._training_entries()}
            if saved.format < FORMAT_VERSION:
                # Format 1 took an import's order for time, and could exchange classes.
                self._books.imports.undealt = self._ledger.count_unrequested(surplus=False)
                raise ValueError("it comes from an earlier release")
            if saved.options != self._options():
                raise ValueError("the settings have changed")
            if saved.revision < self._ledger.books.unlearn_revision or not entries.keys() >= set(saved.held):
                raise ValueError("it holds labels that are gone")
            pupil.look(Encoding.from_json(saved.encoding, self._settings.features), self._sample.rows())
            columns, self.fitting.classes = self.fitting.start(pupil.encoding), saved.classes
            examples = pupil.labelled(self._examples([entries[serial] for serial in saved.held]))
            self.sampler.restore(unpack_arrays(saved.arrays), columns, pupil.unlabelled, examples)
        except (msgspec.DecodeError, SafetensorError, ValueError, LookupError, TypeError) as error:
            log.warning("fitting the model again from the stored labels", cause=str(error))
            return False
        pupil.revision = saved.revision
        self.fitting.weigh_classes()
        if newer := [entry for entry in entries.values() if entry.revision > saved.revision]:
            newer.sort(key=lambda entry: entry.revision)
            self._give(Lesson(self._ledger.books.revision, self._examples(newer)), patience=None)
        return True

    def _count_changes(self, before: SamplerStatus) -> None:
        """A fit from scratch finds the earlier drifts and disputes again, so only further ones count."""
        after = self.sampler.status()
        self._books.drifts += max(after.drifts - before.drifts, 0)
        self._books.disputes += max(after.disputes - before.disputes, 0)
        self.changes += after.drifts > before.drifts

    def _training_entries(self) -> list[Entry]:
        return [entry for entry in self._ledger.by_age() if entry.training_label is not None]

    def _infer_encoding(self, in_use: Sequence[AnyField]) -> Encoding:
        sample, entries = decoded(row.event for row in self._sample.rows()), self._newest_entries()
        imported = {row for row, entry in enumerate(entries) if entry.kind == "unrequested"}
        jury = Jury([entry.label for entry in entries], imported, in_use)
        return infer_encoding(sample, decoded(entry.event for entry in entries), self._settings.features, jury)

    def _newest_entries(self) -> Sequence[Entry]:
        newest = self._training_entries()[-SAMPLE_SIZE:][::-1]
        return next(in_parts(newest, lambda entry: len(entry.event), 4 * DECODED_BYTES), [])[::-1]

    def _examples(self, entries: Sequence[Entry]) -> Examples:
        serials = np.array([entry.serial for entry in entries], dtype=np.int64)
        events, labels = [entry.event for entry in entries], [entry.label for entry in entries]
        trust = np.array([entry.trust for entry in entries], np.float64)
        return Examples(serials, events, labels, self._imports.untimely(entries), trust)

    def _options(self) -> str:
        """The settings that a saved model depends on."""
        events = self._settings.features.model_dump_json(include={"id_field", "ignore", "kinds", "text_model"})
        names = msgspec.json.encode(self.fitting.class_texts).decode()
        return self._settings.model.model_dump_json(exclude_defaults=True) + events + names
