"""A pool of models that share all labels, and are blended by how well each predicted them."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.calibration import fit_sharpness, log_probabilities, optimism, selection_correction
from labelsieve.learners.chunks import growing_chunks
from labelsieve.learners.drift import DriftWatch
from labelsieve.learners.growth_member import GrowingMember
from labelsieve.learners.interface import Arrays, SamplerStatus
from labelsieve.learners.kernel import ReluNtk, on_sphere
from labelsieve.learners.member import Material, Member, Uncertainty
from labelsieve.learners.memory import Labels
from labelsieve.learners.naming import under, within
from labelsieve.learners.posterior import Posterior
from labelsieve.learners.predictor import SHARPNESS, Blend
from labelsieve.learners.query import lead_of
from labelsieve.learners.roster import CHALLENGER, Entry, challenger
from labelsieve.learners.scoreboard import Scoreboard
from labelsieve.learners.steps import run
from labelsieve.learners.views import natural_view
from labelsieve.logs import Log

_REFIT_GROWTH, _LONGEST_REFIT_GAP = 0.2, 400
_LEAST_SERVED_WEIGHT = 0.04
_SERVING_COST, _COST_PER_COLUMN = 3200, 15
"""In kernel evaluations. Wide events take longer to decode, so they can afford more."""
_MOST_LEFT_OUT = 400
_CHALLENGE_LEAD, _LONGEST_CHALLENGE = 10.0, 300
_MOST_LOSS = 6.0
_MOVEMENT_CREDIT = 0.03
"""Nats a label. Where the inputs move, their meaning probably does too, and labels alone are slow to show it."""
_NOISE_LEAD = -0.2
_LEAN = 0.5
"""A member is judged by the blend moved this far towards it. Labels are chosen where the blend is undecided, so on its
own any member but the leader would look overconfident."""

log = Log(__name__)


class Pool:
    def __init__(self, entries: Mapping[str, Entry], material: Material) -> None:
        self._entries = entries
        self.material = material
        self._memory = material.memory
        self._members: dict[str, Member] = {}
        self._scoreboard = Scoreboard({name: entry.schedule for name, entry in entries.items()})
        self._watch = DriftWatch()
        self.blend: Blend | None = None
        self._sharpness = SHARPNESS
        self._refit_at = self._drifts = self._drift_serial = 0

    def observe(self, unlabelled: Tensor) -> None:
        """Members take up the new sample with the next label."""
        grown = len(unlabelled) > 1.2 * len(self.material.unlabelled)
        self.material = Material(self.material.columns, unlabelled, self._memory, self.material.seed)
        if grown:
            self._refit_at = 0

    def learn(self, labels: Labels) -> None:
        for rows in growing_chunks(0, labels.size, self._memory.learned, self._memory.room_made):
            self._learn_chunk(labels.take(rows))

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        if self.blend and self._adapts and self._watch.add_quizzes(mistakes) and CHALLENGER not in self._members:
            self._challenge(self._memory.now - 1, "quizzes")
            self._refit()
            self._publish()

    def uncertainty(self) -> Uncertainty:
        """The posterior of the best member that has one, or the prior while there are no labels."""
        for name in self._scoreboard.weights():
            if found := self._members[name].uncertainty():
                return found
        view = self.material.view(natural_view)
        points = on_sphere(run(view, self._memory.core.x))
        return Uncertainty(
            Posterior.fit(ReluNtk(), 0.02, points, torch.zeros(0, 0, dtype=torch.float32)),
            lambda x: on_sphere(run(view, x.double())),
        )

    def status(self) -> SamplerStatus:
        weights = dict.fromkeys(self._entries, 0.0) | dict(self.blend.weights if self.blend else {})
        status, grower = (
            SamplerStatus(weights, self._scoreboard.eliminations(), self._drifts),
            self._members.get("growing"),
        )
        return (
            replace(status, depth=grower.depth, growths=grower.growths) if isinstance(grower, GrowingMember) else status
        )

    def arrays(self) -> Arrays:
        arrays: Arrays = {
            "counts": np.array([self._refit_at, self._drifts, self._drift_serial]),
            "sharpness": np.array([self._sharpness]),
        }
        for name, member in self._members.items():
            arrays |= under(f"members/{name}", member.arrays())
        return arrays | under("scoreboard", self._scoreboard.arrays()) | under("watch", self._watch.arrays())

    def restore(self, arrays: Arrays) -> None:
        self._refit_at, self._drifts, self._drift_serial = arrays["counts"].tolist()
        self._sharpness = arrays["sharpness"].item()
        self._scoreboard.restore(within("scoreboard", arrays))
        self._watch.restore(within("watch", arrays))
        for name in self._scoreboard.weights():
            self._members[name] = self._entries[name].make()
            self._members[name].restore(within(f"members/{name}", arrays), self.material)
        if self._members:
            self._publish()

    @property
    def _adapts(self) -> bool:
        return CHALLENGER in self._entries

    def _learn_chunk(self, labels: Labels) -> None:
        memory = self._memory
        self._judge(labels)
        if not memory.has_room(labels.size):
            memory.make_room(self._worth(), np.random.default_rng([self.material.seed, memory.learned]))
            self._refit_at = 0
        memory.add(labels)
        if self._adapts:
            self._follow_drift()
        if memory.learned >= self._refit_at:
            self._refit()
        else:
            for member in self._members.values():
                member.extend(self.material, labels)
            for name in self._admit(self._scoreboard.due(memory.learned)):
                self._members[name].refit(self.material)
        self._publish()

    def _judge(self, labels: Labels) -> None:
        labels = labels.take(labels.classes < self._memory.class_count)
        if not self.blend or not labels.size:
            return
        scores = {name: member.expert()(labels.x) for name, member in self._members.items()}
        classes = labels.classes.numpy(force=True)
        blended = self.blend.mix(scores).double()
        self._watch.add(labels.serials.numpy(force=True), blended.numpy(force=True), classes)
        leaning = blended.lerp(torch.stack(list(scores.values())).double(), _LEAN)
        logs = log_probabilities(leaning.numpy(force=True), math.sqrt(SHARPNESS * self._sharpness))
        losses = np.minimum(-logs[:, np.arange(labels.size), classes], _MOST_LOSS) / _LEAN
        losses[[self._entries[name].short_memory for name in scores]] -= _MOVEMENT_CREDIT * self.material.movement
        self._scoreboard.record(dict(zip(scores, losses, strict=True)))
        # One member must be left that gives widths and outlasts a challenge.
        spared = next(name for name in self._scoreboard.weights() if name != CHALLENGER and "river-" not in name)
        for name in self._scoreboard.eliminate(self._memory.learned, spared):
            del self._members[name]
            if name == CHALLENGER:
                self._scoreboard.withdraw(name)

    def _follow_drift(self) -> None:
        swap = self._watch.likeliest_swap(self._sharpness)
        if swap and swap.proven:
            self._memory.swap(swap.first, swap.second, before=swap.since)
            self._confirm_drift("two classes swapped", since=swap.since, classes=(swap.first, swap.second))
        elif CHALLENGER in self._members:
            deficits = self._scoreboard.deficits()
            lead = min(value for name, value in deficits.items() if name != CHALLENGER) - deficits[CHALLENGER]
            if lead > _CHALLENGE_LEAD:
                self._memory.forget(before=self._drift_serial)
                self._confirm_drift("older labels forgotten", since=self._drift_serial, kept=self._memory.core.size)
            elif self._memory.now - self._drift_serial > _LONGEST_CHALLENGE:
                self._end_challenge()
        elif (since := self._watch.surprised_since(self._sharpness)) is not None:
            self._challenge(since, "surprise")

    def _challenge(self, since: int, sign: str) -> None:
        log.info("drift suspected", sign=sign, since=since, labels=self._memory.learned)
        self._start_over()
        self._drift_serial = since
        self._members[CHALLENGER] = challenger(since)
        self._scoreboard.enter(CHALLENGER)

    def _end_challenge(self) -> None:
        self._members.pop(CHALLENGER, None)
        self._scoreboard.withdraw(CHALLENGER)

    def _confirm_drift(self, outcome: str, **details: object) -> None:
        log.info("drift confirmed", outcome=outcome, labels=self._memory.learned, **details)
        self._drifts += 1
        self._end_challenge()
        self._start_over()

    def _start_over(self) -> None:
        """Every member gets an equal chance on the changed stream."""
        self._refit_at = 0
        self._watch.clear()
        self._scoreboard.level()
        self._admit([name for name in self._scoreboard.eliminated() if name != CHALLENGER])

    def _admit(self, names: list[str]) -> list[str]:
        for name in names:
            if name in self._scoreboard.eliminated():
                log.info("member returns", member=name, labels=self._memory.learned)
            self._members[name] = self._entries[name].make()
            self._scoreboard.enter(name)
        return names

    def _refit(self) -> None:
        memory = self._memory
        self._admit(self._scoreboard.due(memory.learned))
        for member in self._members.values():
            member.refit(self.material)
        self._refit_at = memory.learned + min(max(int(_REFIT_GROWTH * memory.core.size), 1), _LONGEST_REFIT_GAP)
        self._calibrate()

    def _calibrate(self) -> None:
        """Labels were near the boundary when they were chosen. Left out now, they cover a wider range of scores."""
        core, weights = self._memory.core, self._served_weights()
        # A short memory leads where the stream changes, and there the past says little about how sure to be.
        haste = sum(weight for name, weight in weights.items() if self._entries[name].short_memory)
        haste *= self.material.movement
        judged = [self._watch.sure_predictions()] if self._watch.scores.shape[1] == self._memory.class_count else []
        count = min(core.size, _MOST_LEFT_OUT)
        if haste < 0.5 and (left_out := self._left_out(count)) is not None:
            judged.append(
                (
                    left_out.double().numpy(force=True) / selection_correction(core.size),
                    core.classes[-count:].numpy(force=True),
                )
            )
        if judged:
            scores, classes = map(np.concatenate, zip(*judged, strict=True))
            self._sharpness = fit_sharpness(scores, classes, doubt=1 + haste)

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
        core = self._memory.core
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
        affordable = _SERVING_COST + _COST_PER_COLUMN * len(self.material.columns.kind)
        for name, weight in self._scoreboard.weights().items():
            more = self._members[name].expert().cost
            if not served or (weight >= _LEAST_SERVED_WEIGHT and cost + more <= affordable):
                served[name], cost = weight, cost + more
        total = sum(served.values())
        return {name: weight / total for name, weight in served.items()}

    def _publish(self) -> None:
        weights = self._served_weights()
        experts = {name: self._members[name].expert() for name in weights}
        checked_class = self._watch.class_to_check(self._memory.learned, self._sharpness) if self._adapts else -1
        fitted_share = sum(weight for name, weight in weights.items() if self._entries[name].learns_scales)
        bits = self._memory.core.size * math.log2(max(self._memory.class_count, 2))
        sharpness = self._sharpness / optimism(fitted_share**2 * len(self.material.columns.kind), bits)
        self.blend = Blend(experts, weights, sharpness, checked_class)
