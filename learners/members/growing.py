"""The growing network as a member of the classification pool."""

import math

from labelsieve.learners.growth.schedule import GrowingNetwork
from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.members.base import ChainFunction, TrainingData, Uncertainty
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.options import GrowthOptions
from labelsieve.learners.transforms.steps import Chain, chain_arrays, load_chain, run
from labelsieve.learners.transforms.views import natural_view


class GrowingMember:
    """It regresses on centred one-hot outputs, as the kernel members do."""

    def __init__(self, options: GrowthOptions) -> None:
        self._options = options
        self._view: Chain = ()

    @property
    def depth(self) -> int:
        return self._growing.network.depth

    @property
    def growths(self) -> int:
        return self._growing.growths

    def refit(self, data: TrainingData) -> None:
        if not self._view:
            self._growing = GrowingNetwork.start(len(data.columns.kind), self._options, data.seed)
        self._view, self._store = data.view(natural_view), data.store
        self._train()

    def extend(self, data: TrainingData, labels: Labels) -> None:
        new_class = len(self._growing.layers().last) < self._store.class_count
        if new_class or self._store.learned >= self._growing.next_round:
            self._train()

    def function(self) -> ChainFunction:
        return ChainFunction((*self._view, self._growing.layers(1 / self._y_scale)))

    def uncertainty(self) -> Uncertainty:
        core = self._store.core
        posterior, features = self._growing.posterior(
            run(self._view, core.x.double()), self._store.one_hot(core.classes)
        )
        return Uncertainty(posterior, lambda x: features(run(self._view, x.double())))

    def left_out(self, count: int) -> None:
        return None

    def arrays(self) -> Arrays:
        return under("view", chain_arrays(self._view)) | under("growing", self._growing.arrays())

    def restore(self, arrays: Arrays, data: TrainingData) -> None:
        self._view, self._store = load_chain(within("view", arrays)), data.store
        self._growing = GrowingNetwork.from_arrays(within("growing", arrays), self._options)

    @property
    def _y_scale(self) -> float:
        """It gives the outputs about unit variance."""
        return math.sqrt(self._store.class_count)

    def _train(self) -> None:
        store, core = self._store, self._store.core
        y = store.one_hot(core.classes) * self._y_scale
        self._growing = self._growing.after_round(run(self._view, core.x), y, core.serials, store.learned)
