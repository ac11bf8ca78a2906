"""A pool of models that share all labels, and are blended by how well each predicted them."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.calibration import SHARPNESS, Calibration, log_probabilities
from labelsieve.learners.classification.blend import Blend
from labelsieve.learners.classification.member_weights import MemberWeights
from labelsieve.learners.classification.roster import MemberSpec
from labelsieve.learners.drift.response import DriftResponse
from labelsieve.learners.interface import Arrays, Floats, Ints, SamplerStatus, under, within
from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.base import NUMERICAL_FAILURES, Member, TrainingData, Uncertainty
from labelsieve.learners.members.growing import GrowingMember
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.members.pool import growing_chunks
from labelsieve.learners.rules.margin_over_width import lead_of
from labelsieve.learners.transforms.steps import run
from labelsieve.learners.transforms.views import natural_view
from labelsieve.logs import Log

_REFIT_GROWTH, _LONGEST_REFIT_GAP = 0.2, 400
_YOUNG_REFIT_GROWTH, _YOUNG_UNTIL = 0.1, 300
"""With few labels a refit costs little and changes much."""
_LEAST_SERVED_WEIGHT = 0.04
_SERVING_COST, _COST_PER_COLUMN = 3200, 15
"""In kernel evaluations. Wide events take longer to decode, so they can afford more."""
_MOST_LEFT_OUT, _MOST_TRUSTED = 600, 5000
_DOUBT_IN_DISPUTE = 1.5
_MOST_LOSS = 6.0
_MOVEMENT_CREDIT = 0.03
"""Nats a label. Where the inputs move, their meaning probably does too, and labels alone are slow to show it."""
_NOISE_LEAD = -0.2
_LEAN = 0.5
"""A member is judged by the blend moved this far towards it. Labels are chosen where the blend is undecided, so on its
own any member but the leader would look overconfident."""

log = Log(__name__)


class Pool:
    def __init__(self, entries: Mapping[str, MemberSpec], data: TrainingData, adapts: bool) -> None:
        self._entries = entries
        self.data = data
        self._store = data.store
        self._members: dict[str, Member] = {}
        self._weights = MemberWeights({name: entry.schedule for name, entry in entries.items()})
        self._drift, self._adapts = DriftResponse(self._store), adapts
        self.blend: Blend | None = None
        self._calibration = Calibration()
        self._refit_at = 0

    def observe(self, unlabelled: Tensor) -> None:
        """Members take up the new sample with the next label."""
        grown = len(unlabelled) > 1.2 * len(self.data.unlabelled)
        self.data = TrainingData(self.data.columns, unlabelled, self._store, self.data.seed)
        if grown:
            self._refit_at = 0

    def learn(self, labels: Labels, untimely: Ints) -> None:
        for rows in growing_chunks(0, labels.size, self._store.learned, self._store.room_made):
            self._learn_chunk(labels.take(rows), untimely)

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        if self.blend and self._adapts:
            self._drift.note_quizzes(mistakes)

    def uncertainty(self) -> Uncertainty:
        """The posterior of the best member that has one, or else the prior."""
        for name in self._weights.weights():
            if found := self._members[name].uncertainty():
                return found
        view = self.data.view(natural_view)
        nothing = on_sphere(run(view, self._store.core.x[:0]))
        prior = Posterior.fit(ReluNtk(), 0.02, nothing, nothing.new_zeros(0, 0))
        return Uncertainty(prior, lambda x: on_sphere(run(view, x.double())))

    def status(self) -> SamplerStatus:
        weights = dict.fromkeys(self._entries, 0.0) | dict(self.blend.weights if self.blend else {})
        drift, grower = self._drift, self._members.get("growing")
        unused = drift.set_aside + self._store.held_back.size
        status = SamplerStatus(weights, self._weights.eliminations(), drift.drifts, drift.disputes, unused)
        return (
            replace(status, depth=grower.depth, growths=grower.growths) if isinstance(grower, GrowingMember) else status
        )

    def arrays(self) -> Arrays:
        arrays: Arrays = {"refit_at": np.array([self._refit_at]), "calibration": np.array(self._calibration)}
        for name, member in self._members.items():
            arrays |= under(f"members/{name}", member.arrays())
        return arrays | under("scoreboard", self._weights.arrays()) | under("drift", self._drift.arrays())

    def restore(self, arrays: Arrays) -> None:
        self._refit_at, self._calibration = arrays["refit_at"].item(), Calibration(*arrays["calibration"].tolist())
        self._weights.restore(within("scoreboard", arrays))
        self._drift.restore(within("drift", arrays))
        for name in self._weights.weights():
            self._members[name] = self._entries[name].make()
        self._each(self._members, lambda name, member: member.restore(within(f"members/{name}", arrays), self.data))
        self._publish()

    def _learn_chunk(self, labels: Labels, untimely: Ints) -> None:
        store, drift = self._store, self._drift
        judged = labels.take((labels.classes < store.class_count) & ~torch.isin(labels.serials, torch.tensor(untimely)))
        losses = self._losses(judged) if self.blend and judged.size else {}
        if not store.has_room(labels.size):
            store.make_room(self._worth(), np.random.default_rng([self.data.seed, store.learned]))
            self._refit_at = 0
        learned, drifts = store.core.serials, drift.drifts
        store.add(labels)
        if self._adapts:
            drift.review(self.data, self._calibration.sharpness, labels.size)
        if drift.drifts > drifts:
            self._start_over()
        elif losses:
            self._judge(losses, torch.isin(judged.serials, store.core.serials).numpy(force=True))
        if store.learned >= self._refit_at or not torch.equal(store.core.serials[: len(learned)], learned):
            self._refit()
        else:
            if (added := store.core.take(slice(len(learned), None))).size:
                self._each(self._members, lambda _, member: member.extend(self.data, added))
            self._each(self._admit(self._weights.due(store.learned)), self._fit_afresh)
        self._publish()

    def _losses(self, labels: Labels) -> dict[str, Floats]:
        """Each member's on labels that it has not learned. The drift watch gets the blend's scores."""
        scores: dict[str, Tensor] = {}
        self._each(self._members, lambda name, member: scores.update({name: member.function()(labels.x)}))
        if not self.blend or not scores.keys() >= self.blend.weights.keys():
            return {}
        classes, blended = labels.classes.numpy(force=True), self.blend.mix(scores).double()
        self._drift.watch.add(labels.serials.numpy(force=True), blended.numpy(force=True), classes)
        leaning = blended.lerp(torch.stack([scores[name] for name in self._members]).double(), _LEAN)
        logs = log_probabilities(leaning.numpy(force=True), math.sqrt(SHARPNESS * self._calibration.sharpness))
        losses = np.fmin(-logs[:, np.arange(labels.size), classes], _MOST_LOSS) / _LEAN
        losses[[self._has_short_memory(name) for name in self._members]] -= _MOVEMENT_CREDIT * self.data.movement
        return dict(zip(self._members, losses, strict=True))

    def _judge(self, losses: Mapping[str, Floats], trusted: NDArray[np.bool_]) -> None:
        self._weights.record({name: each[trusted] for name, each in losses.items()}, self.data.movement)
        spared = next((name for name in self._weights.weights() if self._entries[name].gives_widths), None)
        for name in self._weights.eliminate(self._store.learned, spared):
            del self._members[name]

    def _has_short_memory(self, name: str) -> bool:
        return self._entries[name].schedule.short_memory

    def _start_over(self) -> None:
        """Every member begins anew, with an equal chance on the changed stream."""
        self._refit_at = 0
        self._weights.level()
        self._admit([*self._members, *self._weights.eliminated()])

    def _admit(self, names: list[str]) -> list[str]:
        for name in names:
            if name in self._weights.eliminated():
                log.info("member returns", member=name, labels=self._store.learned)
            self._members[name] = self._entries[name].make()
            self._weights.enter(name)
        return names

    def _each(self, names: Iterable[str], step: Callable[[str, Member], object]) -> None:
        """Take the step with each of these members. One that fails in it is set aside, and the others go on."""
        for name in list(names):
            try:
                step(name, self._members[name])
            except NUMERICAL_FAILURES as error:
                log.error("member failed", member=name, cause=type(error).__name__, labels=self._store.learned)
                del self._members[name]
                self._weights.fail(name, self._store.learned)

    def _fit_afresh(self, name: str, member: Member) -> None:
        member.refit(self.data)
        if not member.function()(self._store.core.x[-1:]).isfinite().all():
            raise FloatingPointError(name)

    def _refit(self) -> None:
        store = self._store
        self._admit(self._weights.due(store.learned))
        self._each(self._members, self._fit_afresh)
        growth = _YOUNG_REFIT_GROWTH if store.core.size < _YOUNG_UNTIL else _REFIT_GROWTH
        self._refit_at = store.learned + min(max(int(growth * store.core.size), 1), _LONGEST_REFIT_GAP)
        self._calibrate()

    def _calibrate(self) -> None:
        """Labels were near the boundary when they were chosen. Left out now, they cover a wider range of scores."""
        core, weights, watch = self._store.core, self._served_weights(), self._drift.watch
        # A short memory leads where the stream changes, and there the past says little about how sure to be.
        haste = self.data.movement * sum(weight for name, weight in weights.items() if self._has_short_memory(name))
        judged = []
        if watch.scores.shape[1] == self._store.class_count and self._drift.disputed is None:
            judged.append((watch.scores, watch.classes))
        count = min(core.size, _MOST_LEFT_OUT)
        if haste < 0.5 and (left_out := self._left_out(count)) is not None:
            judged.append((left_out.double().numpy(force=True), core.classes[-count:].numpy(force=True)))
        if judged:
            scores, classes = map(np.concatenate, zip(*judged, strict=True))
            self._calibration = Calibration.fit(scores, classes, doubt=1 + haste)

    def _left_out(self, count: int) -> Tensor | None:
        """The blend's scores for the latest labels of the core, from the served members that can leave one out."""
        weights = self._served_weights()
        scores = {name: self._members[name].left_out(count) for name in weights}
        weighted = [(weights[name], each) for name, each in scores.items() if each is not None]
        total = sum(weight for weight, _ in weighted)
        return torch.stack([weight / total * each for weight, each in weighted]).sum(dim=0) if weighted else None

    def _worth(self) -> Tensor:
        """Of each label in the core: much if its class is rare, little if the others predict it by a wide margin.

        One that they contradict is worth little too, or the core of a noisy stream would fill up with its noise.
        """
        core = self._store.core
        counts = core.classes.bincount()
        rarity = (core.size / len(counts) / counts[core.classes]).clamp(min=1.0).square()
        scores = self._left_out(core.size)
        if scores is None:
            return rarity
        lead = lead_of(core.classes, scores).clamp(max=1.0)
        return rarity * torch.where(lead > _NOISE_LEAD, torch.exp(-2.5 * lead.clamp(min=0.0)), 0.1)

    def _served_weights(self) -> dict[str, float]:
        """The leading members, as many as scorers can afford."""
        served, cost = dict[str, float](), 0
        affordable = _SERVING_COST + _COST_PER_COLUMN * len(self.data.columns.kind)
        for name, weight in self._weights.weights().items():
            more = self._members[name].function().cost
            if not served or (weight >= _LEAST_SERVED_WEIGHT and cost + more <= affordable):
                served[name], cost = weight, cost + more
        total = sum(served.values())
        return {name: weight / total for name, weight in served.items()}

    def _publish(self) -> None:
        weights = self._served_weights()
        functions = {name: self._members[name].function() for name in weights}
        checked = self._drift.classes_to_check(self._calibration.sharpness) if self._adapts else ()
        in_dispute = self._drift.disputed is not None
        sharpness = self._calibration.sharpness / (_DOUBT_IN_DISPUTE if in_dispute else 1)
        calibration = Calibration(
            sharpness, self._calibration.bend, 1 - 1 / (min(self._store.learned, _MOST_TRUSTED) + 2)
        )
        self.blend = Blend(functions, weights, calibration, checked, in_dispute=in_dispute) if weights else None
