"""The rules that every model plays by, and the one judge of its decisions."""

import math
import time
from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness.datasets import Stream

if TYPE_CHECKING:
    from benchmarks.harness.peers import Features, PeerFactory

BATCH = 50
ADVANCE = 20
CALIBRATION_BINS = 10
RECENT_MARGINS = 150
SPARE_LABELS = 2


@dataclass(frozen=True)
class Conditions:
    percent: float = 3
    """The budget, in labels per hundred events."""
    delay: int = 0
    """Events between the end of a batch and its answers."""
    wrong: float = 0
    """The share of answers that are wrong."""

    def ceiling(self, events: int) -> int:
        return math.floor(Fraction(str(self.percent)) * events / 100) + ADVANCE

    @property
    def blind_batches(self) -> int:
        """Those decided before the first answer can have come."""
        return 1 + math.ceil(self.delay / BATCH)

    def __str__(self) -> str:
        return f"budget{self.percent:g}-delay{self.delay}-wrong{self.wrong:g}"


class Decisions(NamedTuple):
    """An entry per event, in order."""

    predictions: list[str | None]
    requested: list[bool]
    confidences: list[float | None] | None = None


@dataclass(frozen=True)
class Outcome:
    events: int
    mistakes: list[int]
    """Per batch."""
    requests: list[int]
    """Per batch."""
    cpu_seconds: float
    calibration_error: float | None
    """On the last quarter of the stream, for models that state a confidence."""

    @property
    def error(self) -> float:
        return self.error_after(0)

    def error_after(self, batches: int) -> float:
        return sum(self.mistakes[batches:]) / (self.events - batches * BATCH)

    @property
    def labels(self) -> int:
        return sum(self.requests)


def judge(stream: Stream, conditions: Conditions, decisions: Decisions, cpu_seconds: float) -> Outcome:
    """Count mistakes against the true labels. Raises ValueError if an event is missing or the budget was broken."""
    wrong = np.array([said != label for said, label in zip(decisions.predictions, stream.labels, strict=True)])
    events = len(wrong)
    starts = np.arange(0, events, BATCH)
    requests = np.add.reduceat(np.array(decisions.requested, dtype=int), starts)
    for start, spent in zip(starts.tolist(), requests.cumsum(), strict=True):
        seen = min(start + BATCH, events)
        if spent > conditions.ceiling(seen):
            raise ValueError(f"{spent} requests after {seen} events, but the ceiling is {conditions.ceiling(seen)}")
    calibration = None
    if decisions.confidences is not None:
        late = slice(events * 3 // 4, None)
        calibration = calibration_error(np.array([stated or 0 for stated in decisions.confidences[late]]), ~wrong[late])
    mistakes = np.add.reduceat(wrong.astype(int), starts)
    return Outcome(events, mistakes.tolist(), requests.tolist(), cpu_seconds, calibration)


def calibration_error(confidences: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, over bins of equal width."""
    gaps, _ = np.histogram(confidences, CALIBRATION_BINS, range=(0, 1), weights=confidences - right)
    return float(np.abs(gaps).sum() / len(right))


@runtime_checkable
class OwnRule(Protocol):
    """A peer that chooses its labels itself, once it has the first ones."""

    def wanted(self, x: Features, scores: Features) -> NDArray[np.int64]: ...

    def granted(self, x: Features, rows: NDArray[np.int64]) -> None:
        """Those of the rows just wanted that the ceiling had room for."""


class SmallestMargins:
    """Asks for the margins under a quantile of recent ones, which rises and falls with the unspent balance."""

    def __init__(self, conditions: Conditions, seed: int) -> None:
        self._conditions = conditions
        self._random = np.random.default_rng(seed)
        self._recent: deque[float] = deque(maxlen=RECENT_MARGINS)
        self._events = self._spent = 0

    def choose(self, margins: NDArray[np.float64]) -> NDArray[np.int64]:
        margins = margins + 1e-12 * self._random.random(len(margins))  # Forests tie often.
        self._events += len(margins)
        self._recent.extend(margins)
        balance = self._conditions.ceiling(self._events) - self._spent
        rate = self._conditions.percent / 100
        level = rate * balance / (rate * BATCH + SPARE_LABELS) if self._spent else 1
        wanted = np.count_nonzero(margins <= np.quantile(self._recent, min(level, 1)))
        chosen = np.argsort(margins)[: min(wanted, balance if self._spent else ADVANCE)]
        self._spent += len(chosen)
        return np.sort(chosen)

    def cap(self, wanted: NDArray[np.int64], margins: NDArray[np.float64]) -> NDArray[np.int64]:
        """In place of `choose`: all that another rule wants, or the smallest margins of those if they are too many."""
        self._events += len(margins)
        chosen = wanted[margins[wanted].argsort(kind="stable")[: self._conditions.ceiling(self._events) - self._spent]]
        self._spent += len(chosen)
        return np.sort(chosen)


def run_peer(make_peer: PeerFactory, stream: Stream, features: Features, conditions: Conditions) -> Outcome:
    """Predict each batch, then ask. Until the first answer comes, a peer guesses one class and asks at random."""
    started = time.process_time()
    names, answers = np.unique(stream.answers, return_inverse=True)
    peer = make_peer(len(names), stream.seed)
    rule = SmallestMargins(conditions, stream.seed)
    predictions = np.full(len(features), names[0], dtype=names.dtype)
    requested = np.zeros(len(features), dtype=bool)
    waiting: deque[tuple[int, NDArray[np.int64]]] = deque()
    taught = False
    for start in range(0, len(features), BATCH):
        while waiting and waiting[0][0] <= start:
            _, rows = waiting.popleft()
            peer.learn(features[rows], answers[rows])
            taught = True
        batch = features[start : start + BATCH]
        margins = np.zeros(len(batch))
        if taught:
            scores = peer.scores(batch)
            predictions[start : start + BATCH] = names[scores.argmax(axis=1)]
            second, best = np.sort(scores, axis=1)[:, -2:].T
            margins = best - second
        if taught and isinstance(peer, OwnRule):
            chosen = rule.cap(peer.wanted(batch, scores), margins)
            peer.granted(batch, chosen)
        else:
            chosen = rule.choose(margins)
        rows = start + chosen
        requested[rows] = True
        if len(rows):
            waiting.append((start + BATCH + conditions.delay, rows))
    decisions = Decisions(predictions.tolist(), requested.tolist())
    return judge(stream, conditions, decisions, time.process_time() - started)
