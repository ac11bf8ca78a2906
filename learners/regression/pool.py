"""Regression members that share all labels, blended by how well each predicted them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.classification.member_weights import FAILURE
from labelsieve.learners.interface import Arrays, Columns, Floats, Measured, SamplerStatus, under, within
from labelsieve.learners.members.base import NUMERICAL_FAILURES, Uncertainty
from labelsieve.learners.members.pool import LEAST_CHUNK, growing_chunks
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.regression.blend import BASE, BlendedEstimator, IntervalScale
from labelsieve.learners.regression.member_weights import RecentErrors
from labelsieve.learners.regression.members import (
    GrowingRegressor,
    Lesson,
    MetricMember,
    RegressionMember,
    further_members,
)
from labelsieve.learners.regression.outliers import FURTHEST, tamed
from labelsieve.learners.regression.views import scaled_view
from labelsieve.logs import Log

_REFIT_GROWTH, _LONGEST_REFIT_GAP = 0.15, 400
_KEPT_SHARE = 0.8
_LEAST_SAMPLE = 50
_LEAST_FOR_ERRORS = 4
_WATCHED, _MISSES_FOR_DRIFT = 10, 7
"""By chance, so many of ten independent labels miss a 90% interval about once in 100,000."""

log = Log(__name__)


class RegressionPool:
    def __init__(self, options: ModelOptions, columns: Columns, unlabelled: Tensor, seed: int) -> None:
        self._capacity = columns.narrowed(options.capacity)
        self._columns = columns
        self.unlabelled = unlabelled
        frozen = options.strategy == "frozen"
        self._members: dict[str, RegressionMember] = {BASE: _fixed_kernel() if frozen else MetricMember(scaled_view)}
        self._failed: set[str] = set()
        self._members |= {} if frozen else further_members(options, columns, seed)
        self.labels = Measured(np.zeros(0, np.int64), np.zeros((0, len(columns.kind)), np.float32), np.zeros((0, 0)))
        self._blend: BlendedEstimator | None = None
        self._misses = np.zeros(0, np.bool_)
        self._drift_serials = np.zeros(0, np.int64)
        self.learned = self._refit_at = self._drifts = self._drift_learned = self._leader = 0

    @property
    def _base(self) -> MetricMember:
        return cast(MetricMember, self._members[BASE])

    def learn(self, labels: Measured) -> None:
        if not self.learned:
            self._recent_errors = RecentErrors.empty(labels.y.shape[1], len(self._members))
        count, room = len(labels.serials), self._capacity - int(_KEPT_SHARE * self._capacity)
        for rows in growing_chunks(max(count - self._capacity, 0), count, self.learned, room):
            self._learn_chunk(labels.take(rows), in_order=not np.isin(labels.serials[rows], labels.untimely).any())

    def note_misses(self, misses: NDArray[np.bool_], serials: NDArray[np.int64] | None = None) -> None:
        """Whether each new label fell outside its interval. A run of misses starts a new era."""
        self._misses = np.concatenate([self._misses, misses])[-_WATCHED:]
        if self._misses.sum() < _MISSES_FOR_DRIFT or self.learned < self._drift_learned + LEAST_CHUNK:
            return
        recent = np.concatenate([self.labels.serials, serials if serials is not None else []])
        since = int(recent[-min(_WATCHED - int(self._misses.argmax()), len(recent))])
        log.info("drift detected", sign="intervals", labels=self.learned, since=since)
        self._drift_serials = np.append(self._drift_serials[self._drift_serials > self.labels.serials.min()], since)
        self._misses, self._drifts = self._misses[:0], self._drifts + 1
        self._refit_at, self._drift_learned = 0, self.learned

    def estimator(self) -> BlendedEstimator | None:
        """Without the members that have no weight."""
        if not (blend := self._blend):
            return None
        served = (blend.weights > 0) | (np.array(list(blend.chains)) == BASE)
        chains = {name: chain for (name, chain), kept in zip(blend.chains.items(), served, strict=True) if kept}
        return replace(blend, chains=chains, weights=blend.weights[served])

    def uncertainty(self) -> Uncertainty:
        """Of the member that led at the last refit, or the prior while there are no labels."""
        if not self.learned:
            return self._base.prior(self._columns, self.unlabelled)
        return list(self._members.values())[self._leader].uncertainty()

    def status(self) -> SamplerStatus:
        weights = self._blend.weights.tolist() if self._blend else [0.0] * len(self._members)
        failures = {(name, FAILURE): 1 for name in self._failed}
        status = SamplerStatus(dict(zip(self._members, weights, strict=True)), failures, self._drifts)
        if isinstance(member := self._members.get("growing"), GrowingRegressor):
            return replace(status, depth=member.growing.network.depth, growths=member.growing.growths)
        return status

    def arrays(self) -> Arrays:
        if not self.learned:
            return {}
        arrays: Arrays = {
            "counts": np.array([self.learned, self._refit_at, self._drifts, self._drift_learned, self._leader]),
            "misses": self._misses,
            "failed": np.array([name in self._failed for name in self._members]),
            "drift_serials": self._drift_serials,
            "clock": self._clock,
            "units": np.array([self._centre, self._unit]),
            "targets": self._y.numpy(force=True),
            "times": self._times.numpy(force=True),
            "errors": self._errors.numpy(force=True),
        }
        for name, member in self._members.items():
            arrays |= under(f"members/{name}", member.arrays())
        return arrays | under("record", self._recent_errors._asdict())

    def restore(self, arrays: Arrays, labels: Measured) -> None:
        if not arrays:
            return
        self.labels = labels
        self.learned, self._refit_at, self._drifts, self._drift_learned, self._leader = arrays["counts"].tolist()
        self._misses, self._drift_serials = arrays["misses"].astype(np.bool_), arrays["drift_serials"].astype(np.int64)
        self._clock, (self._centre, self._unit) = (arrays[name].astype(np.float64) for name in ("clock", "units"))
        self._y, self._times, self._errors = (torch.tensor(arrays[n]) for n in ("targets", "times", "errors"))
        self._recent_errors = RecentErrors(
            *(arrays[f"record/{name}"].astype(np.float64) for name in RecentErrors._fields)
        )
        self._failed = {name for name, failed in zip(self._members, arrays["failed"], strict=True) if failed}
        self._members |= {name: _fixed_kernel() for name in self._failed}
        for name, member in self._members.items():
            member.restore(within(f"members/{name}", arrays), self._lesson())
        self._publish()

    def _learn_chunk(self, labels: Measured, in_order: bool) -> None:
        if self._blend:
            self._judge(self._blend, labels, in_order)
            labels = self.labels.then(labels)
        self.learned += len(labels.serials) - len(self.labels.serials)
        self.labels = labels
        if len(labels.serials) > self._capacity:
            self.labels = labels.take(slice(-int(_KEPT_SHARE * self._capacity), None))
            self._refit_at = 0
        if self.learned >= self._refit_at:
            self._refit()
        else:
            self._each(self._members, lambda name: self._members[name].extend(self._lesson()))
        self._publish()

    def _judge(self, blend: BlendedEstimator, labels: Measured, in_order: bool) -> None:
        """Record the errors on new labels. Until the next refit, a wild one counts as just within reach."""
        by_member, mean, rough, _ = (part.double() for part in blend.forecast(torch.tensor(labels.x)))
        y = torch.tensor((labels.y - self._centre) / self._unit).clamp(-1e30, 1e30)
        scaled_errors = ((y - mean) / rough).numpy(force=True)
        if in_order:
            members_errors = ((y[:, :, None] - by_member) / rough[:, :, None]).numpy(force=True)
            self._recent_errors = self._recent_errors.added(members_errors, scaled_errors)
            self.note_misses((np.abs(scaled_errors) > blend.calibration.reach).mean(axis=1) > 0.5, labels.serials)
        reach = FURTHEST * rough * torch.tensor(blend.calibration.spread)
        errors = (y - mean).clamp(-reach, reach)
        self._y, self._errors = torch.cat([self._y, mean + errors]), torch.cat([self._errors, errors])
        self._times = torch.cat([self._times, self._times_of(labels.serials)])

    def _refit(self) -> None:
        serials, raw, sample = self.labels.serials, self.labels.y, self._sample()
        self._clock = np.array([serials.max(), np.ptp(serials) + 1], dtype=np.float64)
        self._times, self._y = self._times_of(serials), torch.tensor(raw)
        self._each([BASE], lambda _: self._base.prepare(self._columns, sample, self._lesson()))
        y = tamed(self._base.posterior, self._y).numpy(force=True)
        self._centre, self._unit = _centre_and_unit(y)
        self._y = torch.tensor((y - self._centre) / self._unit)
        self._each(self._members, lambda name: self._members[name].refit(self._columns, sample, self._lesson()))
        weights = self._recent_errors.weights()
        self._errors, self._leader = self._left_out_errors(weights), int(weights.argmax())
        settled = min(len(serials), self.learned - self._drift_learned + LEAST_CHUNK)
        self._refit_at = self.learned + min(max(int(_REFIT_GROWTH * settled), 1), _LONGEST_REFIT_GAP)

    def _each(self, names: Iterable[str], step: Callable[[str], None]) -> None:
        """Take the step with each of these members. One that fails in it leaves its place to a fixed kernel."""
        for name in list(names):
            try:
                step(name)
            except NUMERICAL_FAILURES as error:
                log.error("member failed", member=name, cause=type(error).__name__, labels=self.learned)
                self._failed.add(name)
                self._members[name] = _fixed_kernel()
                self._members[name].refit(self._columns, self._sample(), self._lesson())

    def _sample(self) -> Tensor:
        scarce = len(self.unlabelled) < _LEAST_SAMPLE
        return torch.cat([self.unlabelled, torch.tensor(self.labels.x)]) if scarce else self.unlabelled

    def _left_out_errors(self, weights: Floats) -> Tensor:
        """The blend's error at each label had it not been learned, from the members that can say so."""
        count = len(self._y)
        if count < _LEAST_FOR_ERRORS:
            return torch.ones_like(self._y)
        shares = [
            (weight + 1e-9, member.posterior.left_out(count))
            for weight, member in zip(weights.tolist(), self._members.values(), strict=True)
            if isinstance(member, MetricMember) and (weight or member is self._base)
        ]
        return self._y - sum(share * mean for share, mean in shares) / sum(share for share, _ in shares)

    def _times_of(self, serials: NDArray[np.int64]) -> Tensor:
        origin, span = self._clock
        eras = (serials[:, None] >= self._drift_serials).sum(axis=1)
        return torch.tensor(np.column_stack([(serials - origin) / span, eras]))

    def _lesson(self) -> Lesson:
        serials, x, *_ = self.labels
        return Lesson(torch.tensor(serials), torch.as_tensor(x), self._y, self._times, self.learned)

    def _publish(self) -> None:
        chains, record = {name: member.chain() for name, member in self._members.items()}, self._recent_errors
        calibration = IntervalScale(self._centre, self._unit, record.reach(), record.spread())
        self._blend = BlendedEstimator(chains, record.weights(), self._errors.square().float(), calibration)


def _fixed_kernel() -> MetricMember:
    return MetricMember(scaled_view, steps=0)


def _centre_and_unit(y: Floats) -> tuple[Floats, Floats]:
    """Labels that are all alike have no spread, and their size stands in for it."""
    centre, spread = y.mean(axis=0), y.std(axis=0)
    size = np.where(centre == 0, 1.0, np.abs(centre))
    return centre, np.where(spread > 1e-14 * np.abs(centre), spread, size)
