"""The five conditions that a situation must meet."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from benchmarks.harness.protocol import calibration_error
from benchmarks.situations.interfaces import Played
from benchmarks.situations.script import Script
from labelsieve import Settings

LEAST_SPENT = 0.9
CALIBRATED, MOST_MISCALIBRATION = 0.05, 0.02


class Measures(NamedTuple):
    error: float
    spent: float
    """Of what the budget allows."""
    covered: bool | None
    """Whether the interval of the served risk holds the true share of disagreements with the labeller."""
    calibration: float

    @classmethod
    def of(cls, script: Script, played: Played) -> Measures:
        pairs = list(zip(script.rows, played.predictions, strict=True))
        right = np.array([said == row.label for row, (said, _) in pairs if row.judged])
        confidences = np.array([confidence or 0 for row, (_, confidence) in pairs if row.judged])
        risk, status = played.status.figures.served, played.status
        # The figures stop at the last answered quiz.
        disagreement = fmean(said != (row.answer or row.label) for row, (said, _) in pairs[: -script.delay or None])
        covered = risk.low - 1e-9 <= disagreement <= risk.high if risk else None
        settings = Settings(**script.all_settings)
        allowed = (settings.rate.per_event + settings.rate.per_second) * len(pairs) + settings.advance
        agrees = np.array(
            [said == ((script.noisy and row.answer) or row.label) for row, (said, _) in pairs if row.judged]
        )
        spent = sum(status.requests.values()) / allowed
        return cls(1 - right.mean(), spent, covered, calibration_error(confidences, agrees))


class Verdict(NamedTuple):
    """Over several runs of a situation and of its twin. A crash ends the benchmark, and so gives none."""

    error: float
    twin_error: float
    spent: float
    covered: int
    intervals: int
    calibration: float
    twin_calibration: float

    @classmethod
    def of(cls, runs: Sequence[Measures], twins: Sequence[Measures]) -> Verdict:
        errors = (fmean(run.error for run in each) for each in (runs, twins))
        calibrations = (fmean(run.calibration for run in each) for each in (runs, twins))
        covered = [run.covered for run in runs if run.covered is not None]
        return cls(*errors, fmean(run.spent for run in runs), sum(covered), len(covered), *calibrations)

    def failures(self, allowance: float, spends: bool = True) -> list[str]:
        met = {
            "error": self.error <= self.twin_error + allowance,
            "spending": self.spent >= LEAST_SPENT or not spends,
            "coverage": binom.cdf(self.covered, self.intervals, 0.95) > 0.005,
            "calibration": self.calibration <= max(CALIBRATED, self.twin_calibration + MOST_MISCALIBRATION),
        }
        return [condition for condition, is_met in met.items() if not is_met]
