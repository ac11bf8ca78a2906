"""Regression members that share all labels, blended by how well each predicted them."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.interface import FAILURE, NO_SERIALS, Arrays, Columns, Floats, Ints, SamplerStatus, under
from labelsieve.learners.members.base import ChainFunction, Uncertainty
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.members.pool import LEAST_CHUNK, Pool, Screening
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.regression.blend import BASE, BlendedEstimator, IntervalScale
from labelsieve.learners.regression.member_weights import RecentErrors
from labelsieve.learners.regression.members import MetricMember, RegressionData, fixed_kernel, roster
from labelsieve.learners.regression.outliers import FURTHEST, tamed
from labelsieve.logs import Log

_REFIT_GROWTH = 0.15
_LEAST_FOR_ERRORS = 4
_WATCHED, _MISSES_FOR_DRIFT = 10, 7
"""By chance, so many of ten independent labels miss a 90% interval about once in 100,000."""
_FEWEST_TO_BE_SURE, _SURE_SHARE_OF_NOISE, _SURE_ERROR = 30, 0.1, 0.02

log = Log(__name__)


class RegressionPool(Pool):
    data: RegressionData
    _errors: Tensor

    def __init__(self, options: ModelOptions, seed: int, columns: Columns) -> None:
        super().__init__(RegressionData(columns, options.capacity, seed))
        self._roster, self._failed = roster(options, columns), set[str]()
        self._blend: BlendedEstimator | None = None
        self._misses, self._drift_serials = np.zeros(0, np.bool_), NO_SERIALS
        self._drifts = self._drift_learned = self._leader = 0

    def learn(self, labels: Labels, untimely: Ints) -> None:
        super().learn(labels.take(slice(-self.store.capacity, None)), untimely)

    def note_quizzes(self, mistakes: NDArray[np.bool_], serials: Ints = NO_SERIALS) -> None:
        """Whether each new label fell outside its interval. A run of misses starts a new era."""
        self._misses, learned = np.concatenate([self._misses, mistakes])[-_WATCHED:], self.store.learned
        if self._misses.sum() < _MISSES_FOR_DRIFT or learned < self._drift_learned + LEAST_CHUNK:
            return
        recent = np.concatenate([held := self.store.core.serials.numpy(force=True), serials])
        since = int(recent[-min(_WATCHED - int(self._misses.argmax()), len(recent))])
        log.info("drift detected", sign="intervals", labels=learned, since=since)
        self._drift_serials = np.append(self._drift_serials[self._drift_serials > held.min()], since)
        self._misses, self._drifts = self._misses[:0], self._drifts + 1
        self._refit_at, self._drift_learned = 0, learned

    def estimator(self) -> BlendedEstimator | None:
        """Without the members that have no weight."""
        if not (blend := self._blend):
            return None
        served = (blend.weights > 0) | (np.array(list(blend.chains)) == BASE)
        chains = {name: chain for (name, chain), kept in zip(blend.chains.items(), served, strict=True) if kept}
        return replace(blend, chains=chains, weights=blend.weights[served])

    def predictor(self, screening: Screening, distilled: bool) -> BlendedEstimator | None:
        estimator = self.estimator()
        return estimator and replace(estimator, screens=Screening.DOUBT in screening and not len(self.targets))

    def uncertainty(self) -> Uncertainty:
        leader = list(self._members.values())[self._leader].uncertainty() if self._members else None
        return leader or fixed_kernel().prior(self.data)

    def sure(self, x: Tensor) -> Tensor:
        """What the model does not know is small beside the noise, or its error beside the labels' spread."""
        if not (estimator := self.estimator()) or self.store.learned < _FEWEST_TO_BE_SURE:
            return torch.zeros(len(x), dtype=torch.bool)
        within_noise = self.widths(x).square() < _SURE_SHARE_OF_NOISE * self.uncertainty().posterior.ridge
        return within_noise | (estimator.forecast(x).rough_deviation.amax(dim=1) < _SURE_ERROR)

    def _take_in(self, labels: Labels, timely: Tensor) -> None:
        if self._blend:
            self._judge(self._blend, labels, in_order=bool(timely.all()))
        else:
            self._members = {name: make() for name, make in self._roster.items()}
            self._recent_errors = RecentErrors.empty(labels.y.shape[1], len(self._members))
        self.store.add(labels)
        if not self.store.has_room(0):
            self.store.keep_newest()

    def _judge(self, blend: BlendedEstimator, labels: Labels, in_order: bool) -> None:
        """Record the errors on new labels. Until the next refit, a wild one counts as just within reach."""
        by_member, mean, rough, _ = (part.double() for part in blend.forecast(labels.x))
        y, data = ((labels.y - torch.tensor(self._centre)) / torch.tensor(self._unit)).clamp(-1e30, 1e30), self.data
        scaled_errors = ((y - mean) / rough).numpy(force=True)
        if in_order:
            members_errors = ((y[:, :, None] - by_member) / rough[:, :, None]).numpy(force=True)
            self._recent_errors = self._recent_errors.added(members_errors, scaled_errors)
            misses = (np.abs(scaled_errors) > blend.calibration.reach).mean(axis=1) > 0.5
            self.note_quizzes(misses, labels.serials.numpy(force=True))
        reach = FURTHEST * rough * torch.tensor(blend.calibration.spread)
        errors = (y - mean).clamp(-reach, reach)
        data.y, self._errors = torch.cat([data.y, mean + errors]), torch.cat([self._errors, errors])
        data.times = torch.cat([data.times, self._times_of(labels.serials.numpy(force=True))])

    def _refit(self) -> float:
        data, serials = self.data, self.store.core.serials.numpy(force=True)
        self._clock = np.array([serials.max(), np.ptp(serials) + 1], dtype=np.float64)
        data.times, data.y = self._times_of(serials), self.store.core.y
        self._each(lambda *_: self._base.prepare(data), [BASE])
        y = tamed(self._base.posterior, data.y).numpy(force=True)
        self._centre, self._unit = _centre_and_unit(y)
        data.y = torch.tensor((y - self._centre) / self._unit)
        self._each(lambda _, member: member.refit(data))
        weights = self._recent_errors.weights()
        self._errors, self._leader = self._left_out_errors(weights), int(weights.argmax())
        return _REFIT_GROWTH * min(len(serials), self.store.learned - self._drift_learned + LEAST_CHUNK)

    @property
    def _base(self) -> MetricMember:
        return cast(MetricMember, self._members[BASE])

    def _on_failure(self, name: str) -> None:
        self._failed.add(name)
        self._members[name] = fixed_kernel()
        self._members[name].refit(self.data)

    def _left_out_errors(self, weights: Floats) -> Tensor:
        """The blend's error at each label had it not been learned, from the members that can say so."""
        y, members = self.data.y, zip(weights.tolist(), self._members.values(), strict=True)
        if len(y) < _LEAST_FOR_ERRORS:
            return torch.ones_like(y)
        means = ((weight + 1e-9, each.left_out(len(y))) for weight, each in members if weight or each is self._base)
        shares = [(share, mean) for share, mean in means if mean is not None]
        return y - sum(share * mean for share, mean in shares) / sum(share for share, _ in shares)

    def _times_of(self, serials: Ints) -> Tensor:
        origin, span = self._clock
        eras = (serials[:, None] >= self._drift_serials).sum(axis=1)
        return torch.tensor(np.column_stack([(serials - origin) / span, eras]))

    def _publish(self) -> None:
        chains = {name: cast(ChainFunction, member.function()).chain for name, member in self._members.items()}
        recent = self._recent_errors
        scale = IntervalScale(self._centre, self._unit, recent.reach(), recent.spread())
        self._blend = BlendedEstimator(chains, recent.weights(), self._errors.square().float(), scale)

    def _status(self) -> SamplerStatus:
        weights = self._blend.weights.tolist() if self._blend else [0.0] * len(self._roster)
        failures = {(name, FAILURE): 1 for name in self._failed}
        return SamplerStatus(dict(zip(self._roster, weights, strict=True)), failures, self._drifts)

    def _arrays(self) -> Arrays:
        tensors = {"y": self.data.y, "times": self.data.times, "errors": self._errors}
        return under("recent", self._recent_errors._asdict()) | {
            "counts": np.array([self._drifts, self._drift_learned, self._leader]),
            "misses": self._misses,
            "failed": np.array([name in self._failed for name in self._roster]),
            "drift_serials": self._drift_serials,
            "clock": self._clock,
            "units": np.array([self._centre, self._unit]),
            **{name: tensor.numpy(force=True) for name, tensor in tensors.items()},
        }

    def _restore(self, arrays: Arrays) -> None:
        self._drifts, self._drift_learned, self._leader = arrays["counts"].tolist()
        self._misses, self._drift_serials = arrays["misses"].astype(np.bool_), arrays["drift_serials"].astype(np.int64)
        self._clock, (self._centre, self._unit) = (arrays[name].astype(np.float64) for name in ("clock", "units"))
        self.data.y, self.data.times, self._errors = (torch.tensor(arrays[n]) for n in ("y", "times", "errors"))
        self._recent_errors = RecentErrors(
            *(arrays[f"recent/{name}"].astype(np.float64) for name in RecentErrors._fields)
        )
        self._failed = {name for name, failed in zip(self._roster, arrays["failed"], strict=True) if failed}
        self._members = {
            name: (fixed_kernel if name in self._failed else make)() for name, make in self._roster.items()
        }


def _centre_and_unit(y: Floats) -> tuple[Floats, Floats]:
    """Labels that are all alike have no spread, and their size stands in for it."""
    centre, spread = y.mean(axis=0), y.std(axis=0)
    size = np.where(centre == 0, 1.0, np.abs(centre))
    return centre, np.where(spread > 1e-14 * np.abs(centre), spread, size)
