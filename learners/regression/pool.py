"""Regression members that share all labels, blended by how well each predicted them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.arrays import Array
from labelsieve.learners.interface import FAILURE, NO_SERIALS, Arrays, Columns, Floats, Ints, SamplerStatus, under
from labelsieve.learners.members.base import Member, Uncertainty
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.members.network import NetworkMember
from labelsieve.learners.members.pool import LEAST_CHUNK, Pool, Screening
from labelsieve.learners.members.trees import TreeMember
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.regression.blend import BASE, BlendedEstimator, IntervalScale
from labelsieve.learners.regression.member_weights import RecentErrors
from labelsieve.learners.regression.members import MetricMember, RegressionData, fixed_kernel, roster
from labelsieve.learners.regression.outliers import FURTHEST, tamed
from labelsieve.learners.transforms.functions import ChainFunction
from labelsieve.logs import Log

_REFIT_GROWTH = 0.15
_LEAST_FOR_ERRORS = 4
_UNIT_SLACK = 0.2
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
        self._misses = np.zeros(0, np.bool_)
        self._drifts = self._drift_learned = self._leader = 0

    def note_quizzes(self, mistakes: NDArray[np.bool_], serials: Ints = NO_SERIALS) -> None:
        """Whether each new label fell outside its interval. A run of misses starts a new era."""
        self._misses, learned = np.concatenate([self._misses, mistakes])[-_WATCHED:], self.store.learned
        if self._misses.sum() < _MISSES_FOR_DRIFT or learned < self._drift_learned + LEAST_CHUNK:
            return
        recent = np.concatenate([self.store.core.serials.numpy(force=True), serials])
        since = int(recent[-min(_WATCHED - int(self._misses.argmax()), len(recent))])
        log.info("drift detected", sign="intervals", labels=learned, since=since)
        eras = self.data.drift_serials
        self.data.drift_serials = np.append(eras[eras > int(self.store.serials().min())], since)
        self.store.edits += 1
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

    def sure(self, x: Tensor) -> Array:
        """What the model does not know is small beside the noise, or its error beside the labels' spread."""
        if not (estimator := self.estimator()) or self.store.learned < _FEWEST_TO_BE_SURE:
            return torch.zeros(len(x), dtype=torch.bool)
        within_noise = self.widths(x).square() < _SURE_SHARE_OF_NOISE * self.uncertainty().posterior.ridge
        return within_noise | (estimator.forecast(x).rough_deviation.amax(dim=1) < _SURE_ERROR)

    def _take_in(self, labels: Labels, timely: Tensor) -> bool:
        drifts = self._drifts
        if self._blend:
            self._judge(self._blend, labels, in_order=bool(timely.all()))
        else:
            self._members = {name: each.make() for name, each in self._roster.items() if not each.joins_at}
            self._recent_errors = RecentErrors.empty(labels.y.shape[1], len(self._members))
        self.store.add(labels)
        if not self.store.has_room(0):
            self.store.keep_newest()
        return self._drifts > drifts

    def _amend(self, gone: Tensor, corrected: Labels) -> Tensor:
        no_classes = torch.zeros(0, dtype=torch.int64)
        self._fit_with(lambda member: member.amend(self.data, corrected, no_classes))
        return no_classes

    def _judge(self, blend: BlendedEstimator, labels: Labels, in_order: bool) -> None:
        """Record the errors on new labels. Until the next refit, a wild one counts as just within reach."""
        by_member, mean, rough, _ = (part.double() for part in blend.forecast(labels.x))
        y, data = (
            ((labels.y - torch.tensor(self.data.centre)) / torch.tensor(self.data.unit)).clamp(-1e30, 1e30),
            self.data,
        )
        scaled_errors = ((y - mean) / rough).numpy(force=True)
        if in_order:
            members_errors = ((y[:, :, None] - by_member) / rough[:, :, None]).numpy(force=True)
            self._recent_errors = self._recent_errors.added(members_errors, scaled_errors, self.store.size)
            misses = (np.abs(scaled_errors) > blend.calibration.reach).mean(axis=1) > 0.5
            self.note_quizzes(misses, labels.serials.numpy(force=True))
        reach = FURTHEST * rough * torch.tensor(blend.calibration.spread)
        errors = (y - mean).clamp(-reach, reach)
        data.y, self._errors = torch.cat([data.y, mean + errors]), torch.cat([self._errors, errors])
        data.times = torch.cat([data.times, self._times_of(labels.serials.numpy(force=True))])

    def _refit(self) -> float:
        for name, regressor in self._roster.items():
            if name not in self._members and regressor.joins_at <= self.store.learned:
                self._members[name], self._recent_errors = regressor.make(), self._recent_errors.with_newcomer()
        self._fit_with(lambda member: member.refit(self.data))
        return _REFIT_GROWTH * min(self.store.core.size, self.store.learned - self._drift_learned + LEAST_CHUNK)

    def _fit_with(self, fit: Callable[[Member[Any]], None]) -> None:
        data, serials = self.data, self.store.core.serials.numpy(force=True)
        self._clock = np.array([serials.max(), np.ptp(serials) + 1], dtype=np.float64)
        data.times, data.y = self._times_of(serials), self.store.core.y
        self._each(lambda *_: self._base.prepare(data), [BASE])
        y = tamed(self._base.posterior, data.y).numpy(force=True)
        self._standardise(y)
        data.y = torch.tensor((y - data.centre) / data.unit)
        self._each(lambda _, member: fit(member))
        weights = self._recent_errors.weights()
        with_widths = [not isinstance(member, NetworkMember | TreeMember) for member in self._members.values()]
        self._errors, self._leader = self._left_out_errors(weights), int((weights * with_widths).argmax())

    def _standardise(self, y: Floats) -> None:
        """Trees and the network carry their fit from one refit to the next, so the units change only when they must."""
        data, (centre, unit) = self.data, _centre_and_unit(y)
        if self._blend and (abs(centre - data.centre) + abs(unit - data.unit) < _UNIT_SLACK * unit).all():
            return
        data.centre, data.unit = centre, unit
        self.store.edits += 1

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
        eras = (serials[:, None] >= self.data.drift_serials).sum(axis=1)
        return torch.tensor(np.column_stack([(serials - origin) / span, eras]))

    def _publish(self) -> None:
        chains = {name: cast(ChainFunction, member.function()).chain for name, member in self._members.items()}
        recent = self._recent_errors
        scale = IntervalScale(self.data.centre, self.data.unit, recent.reach(), recent.spread())
        self._blend = BlendedEstimator(chains, recent.weights(), self._errors.square().float(), scale)

    def _status(self) -> SamplerStatus:
        weights = zip(self._members, self._blend.weights.tolist(), strict=True) if self._blend else ()
        failures = {(name, FAILURE): 1 for name in self._failed}
        return SamplerStatus(dict.fromkeys(self._roster, 0.0) | dict(weights), failures, self._drifts)

    def _arrays(self) -> Arrays:
        tensors = {"y": self.data.y, "times": self.data.times, "errors": self._errors}
        return under("recent", self._recent_errors._asdict()) | {
            "counts": np.array([self._drifts, self._drift_learned, self._leader]),
            "misses": self._misses,
            "failed": np.array([name in self._failed for name in self._roster]),
            "drift_serials": self.data.drift_serials,
            "clock": self._clock,
            "units": np.array([self.data.centre, self.data.unit]),
            **{name: tensor.numpy(force=True) for name, tensor in tensors.items()},
        }

    def _restore(self, arrays: Arrays) -> None:
        self._drifts, self._drift_learned, self._leader = arrays["counts"].tolist()
        self._misses, self.data.drift_serials = (
            arrays["misses"].astype(np.bool_),
            arrays["drift_serials"].astype(np.int64),
        )
        self._clock, (self.data.centre, self.data.unit) = (
            arrays[name].astype(np.float64) for name in ("clock", "units")
        )
        self.data.y, self.data.times, self._errors = (torch.tensor(arrays[n]) for n in ("y", "times", "errors"))
        self._recent_errors = RecentErrors(
            *(arrays[f"recent/{name}"].astype(np.float64) for name in RecentErrors._fields)
        )
        self._failed = {name for name, failed in zip(self._roster, arrays["failed"], strict=True) if failed}
        joined = list(self._roster.items())[: self._recent_errors.by_member.shape[2]]
        self._members = {name: (fixed_kernel if name in self._failed else each.make)() for name, each in joined}


def _centre_and_unit(y: Floats) -> tuple[Floats, Floats]:
    """Labels that are all alike have no spread, and their size stands in for it."""
    centre, spread = y.mean(axis=0), y.std(axis=0)
    size = np.where(centre == 0, 1.0, np.abs(centre))
    return centre, np.where(spread > 1e-14 * np.abs(centre), spread, size)
