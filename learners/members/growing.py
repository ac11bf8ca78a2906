"""The growing network as a member of the classification pool."""

import math

from labelsieve.learners.growth.schedule import GrowingNetwork
from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.members.base import ChainExpert, Material, Uncertainty
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.options import GrowthOptions
from labelsieve.learners.transforms.steps import Chain, chain_arrays, load_chain, run
from labelsieve.learners.transforms.views import natural_view


class GrowingMember:
    """It regresses on centred one-hot targets, as the kernel members do."""

    def __init__(self, options: GrowthOptions) -> None:
        self._options = options
        self._view: Chain = ()

    @property
    def depth(self) -> int:
        return self._growing.network.depth

    @property
    def growths(self) -> int:
        return self._growing.growths

    def refit(self, material: Material) -> None:
        if not self._view:
            self._growing = GrowingNetwork.start(len(material.columns.kind), self._options, material.seed)
        self._view, self._memory = material.view(natural_view), material.memory
        self._train()

    def extend(self, material: Material, labels: Labels) -> None:
        new_class = len(self._growing.layers().last) < self._memory.class_count
        if new_class or self._memory.learned >= self._growing.next_round:
            self._train()

    def expert(self) -> ChainExpert:
        return ChainExpert((*self._view, self._growing.layers(1 / self._target_scale)))

    def uncertainty(self) -> Uncertainty:
        core = self._memory.core
        posterior, features = self._growing.posterior(
            run(self._view, core.x.double()), self._memory.targets(core.classes)
        )
        return Uncertainty(posterior, lambda x: features(run(self._view, x.double())))

    def left_out(self, count: int) -> None:
        return None

    def arrays(self) -> Arrays:
        return under("view", chain_arrays(self._view)) | under("growing", self._growing.arrays())

    def restore(self, arrays: Arrays, material: Material) -> None:
        self._view, self._memory = load_chain(within("view", arrays)), material.memory
        self._growing = GrowingNetwork.from_arrays(within("growing", arrays), self._options)

    @property
    def _target_scale(self) -> float:
        """It gives the targets about unit variance."""
        return math.sqrt(self._memory.class_count)

    def _train(self) -> None:
        memory, core = self._memory, self._memory.core
        targets = memory.targets(core.classes) * self._target_scale
        self._growing = self._growing.after_round(run(self._view, core.x), targets, core.serials, memory.learned)
