"""Keeps the sampler in step with the ledger and the sample, and turns their events into its arrays."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from safetensors import SafetensorError

from labelsieve.learners.interface import Ints, Labelled, Matrix, SamplerStatus
from labelsieve.logs import Log
from labelsieve.service.bookkeeping.imports import ImportBooks, Imports
from labelsieve.service.bookkeeping.ledger import Entry, Ledger
from labelsieve.service.bookkeeping.uniform_sample import UniformSample
from labelsieve.service.engine.fitting import Fitting
from labelsieve.service.serving.fitted import Fitted, columns_of
from labelsieve.service.serving.published import pack_arrays, unpack_arrays
from labelsieve.service.serving.quota import SAMPLE_SIZE
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.service.targets import matches
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.encoding.encoder import Encoding, infer_encoding
from labelsieve.streams.sequences import in_parts

_MOST_REFITTED = 20_000
"""A fit from scratch takes the labels that the model held, and this many of the newest."""
_DECODED_BYTES = 4 * 2**20
_MOST_ROUNDS = 4
_FEWEST_FOR_SHARES, _MOST_FOR_SHARES = 50, 1000

log = Log(__name__)


class TrainerBooks(msgspec.Struct):
    checked_revision: int = 0
    """The ledger's revision when the encoding was last checked."""
    drifts: int = 0
    disputes: int = 0
    imports: ImportBooks = msgspec.field(default_factory=ImportBooks)


class _SavedModel(msgspec.Struct):
    options: str
    revision: int
    encoding: bytes
    classes: list[str]
    held: list[int]
    arrays: bytes
    format: int = 1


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
        self.fitting = Fitting(settings)
        self.sampler = self.fitting.sampler
        self._file_targets = list(targets)
        self.changes = 0
        """Counts the changes to what `fitted` returns."""
        self.refits = self._revision = 0
        self._saved_changes: int | None = None
        self._vectors: dict[str, dict[int, Matrix]] = {}
        self._imports = Imports(books.imports, ledger, self._class_shares)
        if saved is None or not self._restore(saved):
            self._encoding = self._infer_encoding()
            self._refit(held=())

    def catch_up(self, random: np.random.Generator, erased: bool = False) -> None:
        """Learn the new labels; or start again if a label or event was taken back, or events now read differently."""
        # A model that has learned unfair labels misjudges what is fair, and does so less with each round.
        for turn in range(_MOST_ROUNDS):
            if not self._imports.review(self._sample.arrivals) and turn:
                break
            self._follow_ledger(random, erased and not turn)

    def note_quizzes(self, mistakes: Sequence[bool]) -> None:
        before = self.sampler.status()
        self.sampler.note_quizzes(np.array(mistakes, dtype=np.bool_))
        self._count_changes(before)
        self._saved_changes = None

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        self.sampler.decided(candidates, serials)
        if not self.sampler.steered:
            self._saved_changes = None

    def fitted(self, distilled: bool = False) -> Fitted | None:
        return self.fitting.fitted(self._encoding, distilled)

    def encode(self, events: Iterable[bytes]) -> Matrix:
        """A part at a time: as Python objects, events take many times their bytes."""
        parts = [self._encoding.encode(_decoded(part)) for part in in_parts(list(events), len, _DECODED_BYTES)]
        return parts[0] if len(parts) == 1 else np.concatenate([self._encoding.encode([]), *parts])

    def vectors(self, purpose: str, entries: Sequence[Entry]) -> Matrix:
        """The entries' inputs. Those of the last call for the same purpose are not encoded again."""
        known = self._vectors.get(purpose, {})
        new = [entry for entry in entries if entry.serial not in known]
        if new or not entries:
            fresh = self.encode(entry.event for entry in new)
            known |= {entry.serial: row.copy() for entry, row in zip(new, fresh, strict=True)}
            if not entries:
                return fresh
        self._vectors[purpose] = {entry.serial: known[entry.serial] for entry in entries}
        return np.stack([known[entry.serial] for entry in entries])

    def save(self) -> bytes | None:
        """The model's state, if it has changed since the last call."""
        if self._saved_changes == self.changes:
            return None
        self._saved_changes = self.changes
        encoding, arrays = self._encoding.to_json(), pack_arrays(self.sampler.arrays())
        held = self.sampler.held().tolist()
        return msgspec.msgpack.encode(
            _SavedModel(self._options(), self._revision, encoding, self.fitting.classes, held, arrays, FORMAT_VERSION)
        )

    def _follow_ledger(self, random: np.random.Generator, erased: bool) -> None:
        books, revision = self._books, self._ledger.books.revision
        entries = self._ledger.take_unlearned()
        refit = erased or self._ledger.books.unlearn_revision > self._revision or self._imports.deal_due
        labels_grown = revision - books.checked_revision >= max(10, min(books.checked_revision, 100), revision // 10)
        if refit or labels_grown or self._sample.refresh_due:
            books.checked_revision, books.imports.shares = revision, None
            self._sample.refresh(random)
            newer = self._infer_encoding()
            if refit or self._encoding.outdated_by(newer):
                self._encoding, refit = newer, True
            else:
                self._encode_sample()
                self.sampler.observe(self.unlabelled)
                self.changes += 1
        if refit:
            before = self.sampler.status()
            self._refit(self.sampler.held().tolist())
            self._count_changes(before)
        elif entries:
            self._learn(entries)

    def _class_shares(self) -> dict[str, float]:
        """An unsure model overrates rare classes in probabilities and common ones in picks. The larger counts."""
        fitted = self.fitted() if len(self.unlabelled) >= _FEWEST_FOR_SHARES else None
        if fitted is None or len(fitted.classes) < 2:
            return {}
        outputs = fitted.predict_encoded(self.unlabelled[:: len(self.unlabelled) // _MOST_FOR_SHARES + 1]).outputs
        picked = np.bincount(outputs.argmax(axis=1), minlength=outputs.shape[1]) / len(outputs)
        return dict(zip(fitted.classes, np.maximum(outputs.mean(axis=0), picked).tolist(), strict=True))

    def _restore(self, blob: bytes) -> bool:
        """Continue from a saved model, which may be older than the ledger. False if it cannot be used."""
        try:
            saved = msgspec.msgpack.decode(blob, type=_SavedModel)
            entries = {entry.serial: entry for entry in self._ledger.by_age() if entry.training_label is not None}
            if saved.format < FORMAT_VERSION:
                # Format 1 took an import's order for time, and could exchange classes.
                self._books.imports.undealt = self._ledger.count_unrequested(surplus=False)
                raise ValueError("it comes from an earlier release")
            if saved.options != self._options():
                raise ValueError("the settings have changed")
            if saved.revision < self._ledger.books.unlearn_revision or not entries.keys() >= set(saved.held):
                raise ValueError("it holds labels that are gone")
            self._encoding = Encoding.from_json(saved.encoding, self._settings.events)
            self._encode_sample()
            self.fitting.classes = saved.classes
            examples = self._labelled([entries[serial] for serial in saved.held])
            self.sampler.restore(unpack_arrays(saved.arrays), columns_of(self._encoding), self.unlabelled, examples)
        except (msgspec.DecodeError, SafetensorError, ValueError, LookupError, TypeError) as error:
            log.warning("fitting the model again from the stored labels", cause=str(error))
            return False
        self._revision = saved.revision
        if newer := [entry for entry in entries.values() if entry.revision > saved.revision]:
            self._learn(sorted(newer, key=lambda entry: entry.revision))
        return True

    def _learn(self, entries: Sequence[Entry]) -> None:
        before = self.sampler.status()
        self.sampler.learn(self._labelled(entries))
        self._count_changes(before)
        self._revision = self._ledger.books.revision
        self.changes += 1

    def _refit(self, held: Iterable[int]) -> None:
        self._imports.deal()
        entries, serials = self._training_entries(), set(held)
        newest = columns_of(self._encoding).narrowed(_MOST_REFITTED)
        entries = [entry for entry in entries[:-newest] if entry.serial in serials] + entries[-newest:]
        self._vectors = {}
        self._encode_sample()
        self.fitting.classes = []
        self.sampler.restart(columns_of(self._encoding), self.unlabelled, self._labelled(entries))
        self._revision = self._ledger.books.revision
        self.changes += 1
        self.refits += 1
        log.debug("fitted the model from scratch", labels=len(entries), columns=self.unlabelled.shape[1])

    def _count_changes(self, before: SamplerStatus) -> None:
        """A fit from scratch finds the earlier drifts and disputes again, so only further ones count."""
        after = self.sampler.status()
        self._books.drifts += max(after.drifts - before.drifts, 0)
        self._books.disputes += max(after.disputes - before.disputes, 0)
        self.changes += after.drifts > before.drifts

    def _training_entries(self) -> list[Entry]:
        return [entry for entry in self._ledger.by_age() if entry.training_label is not None]

    def _infer_encoding(self) -> Encoding:
        sample = _decoded(row.event for row in self._sample.rows())
        newest = [entry.event for entry in reversed(self._training_entries()[-SAMPLE_SIZE:])]
        labelled = _decoded(reversed(next(in_parts(newest, len, 4 * _DECODED_BYTES), [])))
        return infer_encoding(sample, labelled, self._settings.events)

    def _encode_sample(self) -> None:
        events, options = _decoded(row.event for row in self._sample.rows()), self._settings.targets
        self.unlabelled = self._encoding.encode(events)
        on_target = [event for event in events if matches(options, event)] if options.where else []
        self.sampler.aim(self._encoding.encode(self._file_targets + on_target))

    def _labelled(self, entries: Sequence[Entry]) -> Labelled:
        serials = np.array([entry.serial for entry in entries], dtype=np.int64)
        x = self.encode(entry.event for entry in entries)
        return self.fitting.labelled(serials, x, [entry.label for entry in entries], self._imports.untimely(entries))

    def _options(self) -> str:
        """The settings that a saved model depends on."""
        events = self._settings.events.model_dump_json(include={"id_field", "ignore", "kinds", "text_model"})
        return self._settings.model.model_dump_json(exclude_defaults=True) + events


def _decoded(events: Iterable[bytes]) -> list[Event]:
    return list(map(msgspec.json.decode, events))
