"""What a pool does about labels that contradict the old ones: doubt them, set them aside, or forget the old ones."""

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.drift.trial import Trial
from labelsieve.learners.drift.watch import Contradiction, DriftWatch
from labelsieve.learners.interface import Arrays, Ints, under, within
from labelsieve.learners.members.base import TrainingData
from labelsieve.learners.members.label_store import LabelStore
from labelsieve.logs import Log

_LONGEST_SUSPICION = 300
_MOST_HELD_BACK = 200
_FEWEST_TO_DISPUTE, _FEWEST_OF_A_CLASS = 30, 5
_LABELS_PER_TRIAL = 6

log = Log(__name__)


class DriftResponse:
    """It moves labels in and out of the label store's core, and never changes one."""

    def __init__(self, store: LabelStore) -> None:
        self._store = store
        self.watch = DriftWatch()
        self.drifts = self.disputes = self.set_aside = 0
        self.disputed: tuple[int, ...] | None = None
        """The classes (all, if empty) whose new labels wait outside the core, to see if their contradiction lasts."""
        self._since: int | None = None
        """The serial from which a change is suspected. Labels that were set aside come back if it is confirmed."""
        self._disputed_since = 0
        self.forgotten_before = self._confirmed_at = 0
        """The serials at which the last drift began, and was confirmed."""

    def rests_on(self, serials: Ints) -> bool:
        """Whether a dispute is open, or one of these labels was evidence for the last drift."""
        was_evidence = (serials >= self.forgotten_before) & (serials < self._confirmed_at)
        return self.disputed is not None or bool(was_evidence.any())

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        if self.watch.add_quizzes(mistakes) and self._since is None:
            self._suspect(self._store.now - 1, "quizzes")

    def classes_to_check(self, sharpness: float) -> tuple[int, ...]:
        return self.watch.classes_to_check(self._store.learned, self.watch.contradiction(sharpness, self.disputed))

    def review(self, data: TrainingData, sharpness: float, added: int) -> None:
        """After this many labels have joined the label store and the watch."""
        try_now = self._store.learned % _LABELS_PER_TRIAL < added
        found = self.watch.contradiction(sharpness)
        # A dispute about two classes may turn out to be about all.
        if found and found.proven and (self.disputed is None or (self.disputed and not found.classes)):
            self._open_dispute(found)
        if self.disputed is not None and (found := self.watch.contradiction(sharpness, self.disputed)):
            self._review_dispute(found, data, sharpness, try_now)
        elif self._since is None and (since := self.watch.surprised_since(sharpness)) is not None:
            self._suspect(since, "surprise")
        if self._since is not None and try_now:
            if Trial.of(data, self._named(()), self._since, sharpness).change_lasts:
                self._forget(self._named(()), self._since)
            elif self.disputed is None and self._store.now - self._since > _LONGEST_SUSPICION:
                self.watch.drop(until=self._store.now - _LONGEST_SUSPICION // 4)
                self._since, self.set_aside = None, self.set_aside + self._store.drop_held_back()

    def arrays(self) -> Arrays:
        return under("watch", self.watch.arrays()) | {
            "counts": np.array([self.drifts, self.disputes, self.set_aside, self._disputed_since]),
            "last_drift": np.array([self.forgotten_before, self._confirmed_at]),
            "disputed": np.array([-1] if self.disputed is None else self.disputed, np.int64),
            "since": np.array(() if self._since is None else [self._since], np.int64),
        }

    def restore(self, arrays: Arrays) -> None:
        self.watch.restore(within("watch", arrays))
        self.drifts, self.disputes, self.set_aside, self._disputed_since = arrays["counts"].tolist()
        self.forgotten_before, self._confirmed_at = arrays["last_drift"].tolist()
        self.disputed = None if -1 in arrays["disputed"] else tuple(arrays["disputed"].tolist())
        self._since = next(iter(arrays["since"].tolist()), None)

    def _open_dispute(self, found: Contradiction) -> None:
        if not self._was_well_known(found):
            return
        if self.disputed is None:
            log.warning("answers contradict earlier ones", since=found.since, labels=self._store.learned)
            self.disputes += 1
        self.disputed, self._disputed_since = found.classes, found.since
        self._since = found.surely_since if self._since is None else self._since

    def _review_dispute(self, found: Contradiction, data: TrainingData, sharpness: float, try_now: bool) -> None:
        store, classes = self._store, self._named(found.classes)
        known = self._older_counts(self._disputed_since)
        store.hold_back([each for each in classes if known[each]], since=self._disputed_since)
        self.set_aside += store.drop_held_back(kept=_MOST_HELD_BACK)
        if found.over:
            self._end_dispute(slip_until=found.until)
        elif found.outlasts_a_slip and self.watch.has_a_pattern(found):
            self._forget(classes, found.surely_since)
        elif try_now:
            trial = Trial.of(data, classes, found.surely_since, sharpness)
            if trial.change_lasts:
                self._forget(classes, found.surely_since)
            elif trial.adds_to_older_labels:
                self._end_dispute(slip_until=None)

    def _end_dispute(self, slip_until: int | None) -> None:
        store = self._store
        store.release(since=self._disputed_since if slip_until is None else slip_until + 1)
        log.info("answers are trusted again", set_aside=store.held_back.size, labels=store.learned)
        self.watch.drop(until=store.now if slip_until is None else slip_until)
        self.disputed = None

    def _was_well_known(self, found: Contradiction) -> bool:
        """When labels contradict a young model, or what it knows of a new class, it is the model that is wrong."""
        older = self._older_counts(found.since)
        return bool(
            older.sum() >= _FEWEST_TO_DISPUTE and all(older[each] >= _FEWEST_OF_A_CLASS for each in found.classes)
        )

    def _older_counts(self, since: int) -> Ints:
        core = self._store.core
        return np.bincount(core.y[core.serials < since].numpy(force=True), minlength=self._store.class_count)

    def _named(self, classes: tuple[int, ...]) -> list[int]:
        return sorted(classes or range(self._store.class_count))

    def _suspect(self, since: int, sign: str) -> None:
        log.info("drift suspected", sign=sign, since=since, labels=self._store.learned)
        self._since = since

    def _forget(self, classes: list[int], before: int) -> None:
        store = self._store
        store.release(since=before)
        self.set_aside += store.drop_held_back()
        store.forget(classes, before)
        self.forgotten_before, self._confirmed_at = before, store.now
        log.info("drift confirmed", since=before, kept=store.core.size, labels=store.learned)
        self.watch.clear()
        self.disputed, self._since, self.drifts = None, None, self.drifts + 1
