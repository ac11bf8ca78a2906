"""Judges the members of a pool by their log loss on each label before they learn it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from labelsieve.learners.calibration import SHARPNESS, log_probabilities
from labelsieve.learners.interface import FAILURE, Arrays, Floats, Ints
from labelsieve.logs import Log

TEST = "paired-log-loss"
_LEARNING_RATE = 0.18
_HALF_LIFE = 200
"""In labels. Members improve at different speeds, so old losses must fade."""
_LEAST_DEFICIT, _LEAST_Z = 14.0, 2.5
_RETURN_DEFICIT = 8.0
_MOST_SHORT_LEAD = (-1.0, 10.0)
"""Where the inputs stand still, and where they move. If only the answers change, it may be the labeller who did."""
_MOST_LOSS = 6.0
_MOVEMENT_CREDIT = 0.03
"""Nats a label. Where the inputs move, their meaning probably does too, and labels alone are slow to show it."""
_LEAN = 0.5
"""A member is judged by the blend moved this far towards it. Labels are chosen where the blend is undecided, so on its
own any member but the leader would look overconfident."""
_JUDGED_TOGETHER, _SHARPENING_RATE = 20, 0.015
_AVERAGED_SHARE, _AVERAGED_FROM = 0.15, 300
_SPARED_SHARE = 0.1

log = Log(__name__)


class Schedule(NamedTuple):
    """When a member is in the running, in numbers of labels."""

    joins_at: float = 0
    """Before this it has no chance against the others."""
    longest_absence: float = math.inf
    absence: float = 0.5
    """An eliminated member returns when the labels have grown by this share, or by `longest_absence`."""
    short_memory: bool = False
    """Its lead may end with the next change in the stream. So that lead is limited, and eliminates nobody."""


class MemberWeights:
    """For each pair of members it sums the differences of their losses, and the squares of those."""

    def __init__(self, schedules: Mapping[str, Schedule]) -> None:
        self._schedules = schedules
        self._names = list(schedules)
        count = len(self._names)
        self._losses = np.zeros(count)
        self._squares = np.zeros((count, count))
        self._enters_at = np.array([schedule.joins_at for schedule in schedules.values()], dtype=np.float64)
        """Infinite while a member is in the running."""
        self._running, self._shares = np.zeros(count, dtype=np.bool_), np.zeros(count)
        self._log_sharpening = np.zeros(1)
        """It keeps the judged blend calibrated. Were that too sure, the members with the faintest scores would win."""
        self._eliminations, self._failures = np.zeros((2, count), dtype=np.int64)

    def judge(self, scores: Mapping[str, Tensor], y: Tensor, sharpness: float, movement: float, held: int) -> None:
        """From each running member's scores for some labels that it has not learned. The pool holds `held` labels."""
        table, classes = torch.stack(list(scores.values())).double().numpy(force=True), y.numpy(force=True)
        credit = _MOVEMENT_CREDIT * movement * np.array([[self._schedules[name].short_memory] for name in scores])
        averaged = _AVERAGED_SHARE * max(held - _AVERAGED_FROM, 0) * (1 - movement)
        for start in range(0, len(classes), _JUDGED_TOGETHER):
            part, answers = table[:, start : start + _JUDGED_TOGETHER], classes[start : start + _JUDGED_TOGETHER]
            blended = np.tensordot(self._normalised()[self._rows(list(scores))], part, 1)
            fitting = math.sqrt(SHARPNESS * sharpness) * math.exp(self._log_sharpening.item())
            self._log_sharpening += _SHARPENING_RATE * _gain_from_sharpening(blended * fitting, answers)
            logs = log_probabilities(blended + _LEAN * (part - blended), fitting)
            losses = np.fmin(-logs[:, np.arange(len(answers)), answers], _MOST_LOSS) / _LEAN - credit
            self.record(dict(zip(scores, losses, strict=True)), movement)
            self._shares += (self._normalised() - self._shares) * min(len(answers) / max(averaged, 1), 1)

    def record(self, losses: Mapping[str, Floats], movement: float = 1.0) -> None:
        """Every running member's loss on each of some new labels. `movement`, from 0 to 1, is that of the inputs."""
        rows = self._rows(list(losses))
        table = np.array(list(losses.values()))
        fade = 0.5 ** (table.shape[1] / _HALF_LIFE)
        self._losses *= fade
        self._squares *= fade**2
        self._losses[rows] += table.sum(axis=1)
        self._squares[np.ix_(rows, rows)] += np.square(table[:, None] - table).sum(axis=2)
        if lasting := self._rows(self._lasting()):
            lead = np.interp(movement, (0, 1), _MOST_SHORT_LEAD)
            short = [row for row in rows if row not in lasting]
            self._losses[short] = self._losses[short].clip(min=self._losses[lasting].min() - lead)

    def deficits(self) -> dict[str, float]:
        """How far each running member's loss is behind the leader's, the leader first."""
        rows = np.flatnonzero(self._running)
        rows = rows[self._losses[rows].argsort(kind="stable")]
        return {self._names[row]: float(self._losses[row] - self._losses[rows[0]]) for row in rows}

    def weights(self) -> dict[str, float]:
        """Relative to the leader's, which comes first."""
        return {name: float(np.exp(-_LEARNING_RATE * deficit)) for name, deficit in self.deficits().items()}

    def shares(self) -> dict[str, float]:
        """As `weights`, averaged over the latest labels. With many labels, their swings would be mostly noise."""
        shares = dict(zip(self._names, self._shares.tolist(), strict=True))
        names = sorted(self.deficits(), key=lambda name: -shares[name])
        return {name: shares[name] / shares[names[0]] for name in names} if self._shares.any() else self.weights()

    def eliminate(self, learned: int, spared: str | None) -> list[str]:
        """Take out the members that are far behind the leader, by more than chance would explain."""
        deficits, beaten = self.deficits(), []
        leader = next(iter(self._lasting() or deficits))
        for name in deficits:
            (row, leader_row), deficit = self._rows([name, leader]), deficits[name] - deficits[leader]
            z = deficit / max(self._squares[row, leader_row], 1e-9) ** 0.5
            if name != spared and self._shares[row] < _SPARED_SHARE and deficit > _LEAST_DEFICIT and z > _LEAST_Z:
                self._withdraw(name, learned)
                self._eliminations[row] += 1
                beaten.append(name)
                figures = {"deficit": round(deficit, 1), "z": round(float(z), 1), "labels": learned}
                log.info("member eliminated", member=name, test=TEST, leader=leader, **figures)
        return beaten

    def fail(self, name: str, learned: int) -> None:
        """Take out a member that could not compute. It returns as an eliminated one does."""
        self._withdraw(name, learned)
        self._failures[self._names.index(name)] += 1

    def due(self, learned: int) -> list[str]:
        return [name for name, at in zip(self._names, self._enters_at, strict=True) if at <= learned]

    def eliminated(self) -> list[str]:
        out = ~self._running & (self._eliminations + self._failures > 0)
        return [name for name, is_out in zip(self._names, out, strict=True) if is_out]

    def enter(self, name: str, learned: int = 0) -> None:
        """A newcomer to a race in progress starts behind the leader, and has to earn its weight."""
        if name in self.eliminated():
            log.info("member returns", member=name, labels=learned)
        row, begun = self._names.index(name), self._losses[self._running].any()
        self._losses[row] = self._losses[self._running].min() + _RETURN_DEFICIT if begun else 0.0
        self._squares[row] = self._squares[:, row] = 0.0
        self._running[row], self._enters_at[row] = True, np.inf

    def level(self) -> None:
        """Forget all losses: they were about a stream that has changed."""
        self._losses[:] = self._squares[:] = self._shares[:] = 0.0

    def eliminations(self) -> Counter[tuple[str, str]]:
        tests = {TEST: self._eliminations.tolist(), FAILURE: self._failures.tolist()}
        return +Counter({(name, test): tests[test][row] for row, name in enumerate(self._names) for test in tests})

    def arrays(self) -> Arrays:
        return {name.lstrip("_"): value.copy() for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def restore(self, arrays: Arrays) -> None:
        for name, mine in self.arrays().items():
            setattr(self, f"_{name}", arrays[name].reshape(mine.shape).astype(mine.dtype))

    def _withdraw(self, name: str, learned: int) -> None:
        row, schedule = self._names.index(name), self._schedules[name]
        absence = min(max(int(schedule.absence * learned), 1), schedule.longest_absence)
        self._running[row], self._enters_at[row], self._shares[row] = False, learned + absence, 0.0

    def _normalised(self) -> Floats:
        """Every member's weight, with a sum of 1."""
        weights: Floats = scipy.special.softmax(np.where(self._running, -_LEARNING_RATE * self._losses, -np.inf))
        return weights

    def _lasting(self) -> list[str]:
        """The running members that keep all labels, the best first."""
        return [name for name in self.deficits() if not self._schedules[name].short_memory]

    def _rows(self, names: Sequence[str]) -> list[int]:
        return [self._names.index(name) for name in names]


def _gain_from_sharpening(logits: Floats, classes: Ints) -> float:
    """The slope of the log likelihood by the logarithm of a factor on the logits. No one label may count for much."""
    expected = (np.exp(log_probabilities(logits, 1.0)) * logits).sum(axis=1)
    return float(np.nan_to_num(logits[np.arange(len(classes)), classes] - expected).clip(-_MOST_LOSS, _MOST_LOSS).sum())
