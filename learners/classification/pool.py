"""A pool of classifiers that share all labels, and are blended by how well each predicted them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.arrays import Array
from labelsieve.learners.classification.blend import NAMES, Blend, mix
from labelsieve.learners.classification.confidence import Confidence
from labelsieve.learners.classification.distillation import with_student
from labelsieve.learners.classification.eviction import worth_keeping
from labelsieve.learners.classification.member_weights import MemberWeights
from labelsieve.learners.classification.roster import roster
from labelsieve.learners.classification.serving_cost import affordable
from labelsieve.learners.copies import Copies
from labelsieve.learners.drift.response import DriftResponse
from labelsieve.learners.interface import Arrays, Columns, Matrix, Predictor, SamplerStatus, under, within
from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.margins import top_two_margin
from labelsieve.learners.members.base import Member, TrainingData, Uncertainty
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.members.pool import Pool, Screening
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.transforms.functions import ChainFunction
from labelsieve.learners.transforms.steps import run
from labelsieve.learners.transforms.views import natural_view

_REFIT_GROWTH = 0.2
_YOUNG_REFIT_GROWTH, _YOUNG_UNTIL = 0.1, 300
"""With few labels a refit costs little and changes much."""
_LEAST_TO_DISTIL = 1000
_SURE_WIDTHS = 1.5
_LEAST_LEFT_OUT = 0.3


class ClassPool(Pool):
    def __init__(self, options: ModelOptions, seed: int, columns: Columns) -> None:
        super().__init__(TrainingData(columns, options.capacity, seed))
        self._specs, self.copies = roster(options, columns), Copies(columns)
        self._weights = MemberWeights({name: spec.schedule for name, spec in self._specs.items()})
        self._drift, self._adapts = DriftResponse(self.store), options.recipe.model == "pool"
        self._confidence = Confidence()
        self.blend: Blend | None = None

    def observe(self, unlabelled: Matrix, targets: Tensor) -> None:
        super().observe(self._varied(unlabelled), targets)

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        if self.blend and self._adapts:
            self._drift.note_quizzes(mistakes)

    def scores(self, x: Tensor) -> Tensor:
        return self.blend(x) if self.blend else torch.zeros(len(x), 0, dtype=torch.float32)

    def weigh(self, costs: Sequence[float]) -> None:
        if self.blend:
            self.blend = replace(self.blend, leans=tuple((np.log(costs) / self.blend.calibration.sharpness).tolist()))

    def leaned(self, scores: Tensor) -> Tensor:
        return self.blend.leaned(scores) if self.blend else scores

    def novel(self, x: Matrix, pending: Matrix) -> NDArray[np.int64]:
        """The rows that are no near-copy of an open request, or of labels that settle them."""
        settled = self.copies.settled(x, self.store.core.x.numpy(force=True), self.store.core.y.numpy(force=True))
        return np.flatnonzero(~(settled | self.copies.between(x, pending).any(axis=1)))

    def uncertainty(self) -> Uncertainty:
        for name in self._weights.shares():
            if found := self._members[name].uncertainty():
                return found
        view = self.data.view(natural_view)
        nothing = on_sphere(run(view, self.store.core.x[:0]))
        prior = Posterior.fit(ReluNtk(), 0.02, nothing, nothing.new_zeros(0, 0))
        return Uncertainty(prior, lambda x: on_sphere(run(view, x.double())))

    def sure(self, x: Tensor) -> Array:
        return (top_two_margin(self.leaned(self.scores(x))) > _SURE_WIDTHS * self.widths(x)) & (
            self.store.class_count > 1
        )

    def first_guess(self) -> Predictor | None:
        """It screens nothing, since the texts that no name fits make poor first labels."""
        if self.blend or not (names := self.data.likeness_to_names):
            return None
        return Blend({NAMES: ChainFunction(names)}, {NAMES: 1.0}, self._confidence.served(0, False), screens=False)

    def predictor(self, screening: Screening, distilled: bool) -> Predictor | None:
        blend = self.blend and replace(self.blend, screens=Screening.DOUBT in screening)
        if blend and distilled and len(self.data.unlabelled) >= _LEAST_TO_DISTIL and self.store.class_count > 1:
            return with_student(blend, self.data.unlabelled, self.store.core.x)
        return blend

    def _varied(self, sample: Matrix) -> Matrix:
        """A flood of copies would bend every view, and draw the picks towards itself."""
        return sample[self.copies.best_without_floods(sample, np.arange(len(sample)), len(sample))]

    def _take_in(self, labels: Labels, timely: Tensor) -> bool:
        store, drifts = self.store, self._drift.drifts
        judged = labels.take((labels.y < store.class_count) & timely & labels.credible)
        scores = self._watched_scores(judged) if judged.size else {}
        if not store.has_room(labels.size):
            left_out = self._left_out(store.core.size) if self._members_are_current else None
            store.make_room(worth_keeping(store.core, left_out) * store.core.trust, self.random())
        store.add(labels)
        if self._adapts:
            self._drift.review(self.data, self._confidence.sharpness, labels.size)
        if self._drift.drifts > drifts:
            # Every member begins anew, with an equal chance on the changed stream.
            self._begin_trial()
            self._admit(list(self._members))
            return True
        if scores:
            trusted = torch.isin(judged.serials, store.core.serials)
            scores, classes = {name: each[trusted] for name, each in scores.items()}, judged.y[trusted]
            self._weights.judge(scores, classes, self._confidence.sharpness, self.data.movement, store.size)
            spared = next((name for name in self._weights.shares() if self._specs[name].gives_widths), None)
            for name in self._weights.eliminate(store.learned, spared):
                del self._members[name]
        return False

    def _begin_trial(self) -> None:
        super()._begin_trial()
        self._weights.level()
        self._admit(self._weights.eliminated())

    def _watched_scores(self, labels: Labels) -> dict[str, Tensor]:
        """Each member's for labels that it has not learned. The drift watch gets the blend's."""
        scores: dict[str, Tensor] = {}
        self._each(lambda name, member: scores.update({name: member.function()(labels.x)}))
        if not scores:
            return {}
        blended = mix(self._served(), scores).double().numpy(force=True)
        self._drift.watch.add(labels.serials.numpy(force=True), blended, labels.y.numpy(force=True))
        return scores

    def _amendable(self, gone: Tensor, corrected: Labels) -> Labels | None:
        if self._drift.rests_on(gone.numpy(force=True)):
            return None
        serials = corrected.serials
        return corrected.take((serials >= self._drift.forgotten_before) | torch.isin(serials, self.store.serials()))

    def _amend(self, gone: Tensor, corrected: Labels) -> Tensor:
        store, count = self.store, self.store.class_count
        classes, self.data.guess = store.drop_empty_classes(), None
        self._drift.watch.take_back(gone.numpy(force=True))
        if not torch.equal(classes[:count], torch.arange(count)):
            self._drift.watch.clear()
        corrected = corrected._replace(y=torch.searchsorted(classes, corrected.y))
        self._each(lambda _, member: member.amend(self.data, corrected, classes))
        return classes

    def _extend(self, added: Labels) -> None:
        super()._extend(added)
        self._each(self._fit_afresh, self._admit(self._weights.due(self.store.learned)))

    def _refit(self) -> float:
        self._admit(self._weights.due(self.store.learned))
        self._each(self._fit_afresh)
        short_memory = sum(share for name, share in self._served().items() if self._specs[name].schedule.short_memory)
        self._confidence.refit(self.store, self._drift, self._left_out, haste=self.data.movement * short_memory)
        return (_YOUNG_REFIT_GROWTH if self.store.core.size < _YOUNG_UNTIL else _REFIT_GROWTH) * self.store.core.size

    def _admit(self, names: list[str]) -> list[str]:
        for name in names:
            self._members[name] = self._specs[name].make()
            self._weights.enter(name, self.store.learned)
        return names

    def _fit_afresh(self, name: str, member: Member[Any]) -> None:
        member.refit(self.data)
        if not member.function()(self.store.core.x[-1:]).isfinite().all():
            raise FloatingPointError(name)

    def _on_failure(self, name: str) -> None:
        del self._members[name]
        self._weights.fail(name, self.store.learned)

    def _left_out(self, count: int) -> Tensor | None:
        """The blend's scores for the latest labels of the core, if enough of it can leave one out."""
        scores = ((weight, self._members[name].left_out(count)) for name, weight in self._served().items())
        weighted = [(weight, each) for weight, each in scores if each is not None]
        total = sum(weight for weight, _ in weighted)
        if total < _LEAST_LEFT_OUT:
            return None
        return torch.stack([weight / total * each for weight, each in weighted]).sum(dim=0)

    def _served(self) -> dict[str, float]:
        costs = {name: member.function().cost for name, member in self._members.items()}
        trees = [name for name in costs if self._specs[name].splits]
        return affordable(self._weights.shares(), costs, trees, len(self.data.columns.kind), self.store.size)

    def _publish(self) -> None:
        weights, in_dispute = self._served(), self._drift.disputed is not None
        functions = {name: self._members[name].function() for name in weights}
        checked = self._drift.classes_to_check(self._confidence.sharpness) if self._adapts else ()
        calibration = self._confidence.served(self.store.learned, in_dispute)
        self.blend = Blend(functions, weights, calibration, checked, in_dispute=in_dispute) if weights else None
        self.data.guess = self.blend

    def _status(self) -> SamplerStatus:
        weights, drift = dict.fromkeys(self._specs, 0.0) | dict(self.blend.weights if self.blend else {}), self._drift
        unused = drift.set_aside + self.store.held_back.size
        return SamplerStatus(
            weights, self._weights.eliminations(), drift.drifts, drift.disputes, unused, drift.disputed is not None
        )

    def _arrays(self) -> Arrays:
        arrays: Arrays = {"confidence": np.array([self._confidence.sharpness, self._confidence.bend])}
        return arrays | under("weights", self._weights.arrays()) | under("drift", self._drift.arrays())

    def _restore(self, arrays: Arrays) -> None:
        self._confidence.sharpness, self._confidence.bend = arrays["confidence"].tolist()
        self._weights.restore(within("weights", arrays))
        self._drift.restore(within("drift", arrays))
        self._members = {name: self._specs[name].make() for name in self._weights.weights()}
