"""The growing network as a member of either pool."""

import torch
from torch import Tensor

from labelsieve.learners.growth.schedule import GrowingNetwork
from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.members.base import BaseView, Member, TrainingData, Uncertainty
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.options import GrowthOptions
from labelsieve.learners.transforms.functions import ChainFunction
from labelsieve.learners.transforms.steps import Chain, ResidualLayers, chain_arrays, load_chain, run
from labelsieve.learners.transforms.views import natural_view


class GrowingMember(Member[TrainingData]):
    def __init__(self, options: GrowthOptions, base: BaseView = natural_view) -> None:
        self._options, self._base = options, base
        self._view: Chain = ()

    def refit(self, data: TrainingData) -> None:
        if not self._view:
            self._growing = GrowingNetwork.start(len(data.columns.kind), self._options, data.seed)
        self._view, self._data = data.view(self._base), data
        self._train(data)

    def extend(self, data: TrainingData, labels: Labels) -> None:
        if (
            len(self._growing.network.weights[-1]) < data.store.class_count
            or data.store.learned >= self._growing.next_round
        ):
            self._train(data)

    def amend(self, data: TrainingData, corrected: Labels, classes: Tensor) -> None:
        self._view = ()
        self.refit(data)

    def function(self) -> ChainFunction:
        first, *inner, last = self._growing.network.weights
        return ChainFunction((*self._view, ResidualLayers(first, torch.stack(inner), last / self._data.y_scale)))

    def uncertainty(self) -> Uncertainty:
        posterior, features = self._growing.posterior(run(self._view, self._data.store.core.x.double()), self._data.y)
        return Uncertainty(posterior, lambda x: features(run(self._view, x.double())))

    def growth(self) -> tuple[int, int]:
        return self._growing.network.depth, self._growing.growths

    def arrays(self) -> Arrays:
        return under("view", chain_arrays(self._view)) | under("growing", self._growing.arrays())

    def restore(self, arrays: Arrays, data: TrainingData) -> None:
        self._view, self._data = load_chain(within("view", arrays), torch.tensor), data
        self._growing = GrowingNetwork.from_arrays(within("growing", arrays), self._options)

    def _train(self, data: TrainingData) -> None:
        core, y = data.store.core, data.y.float() * data.y_scale
        self._growing = self._growing.after_round(run(self._view, core.x), y, core.serials, data.store.learned)
