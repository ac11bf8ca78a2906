"""Any river classifier as a pool member."""

from labelsieve.learners.interface import Arrays
from labelsieve.learners.members.base import Member, TrainingData
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.options import RiverOptions
from labelsieve.learners.transforms.river_function import RiverFunction

_WINDOW = 500


class RiverMember(Member[TrainingData]):
    def __init__(self, options: RiverOptions) -> None:
        self._options = options

    def refit(self, data: TrainingData) -> None:
        latest = data.store.core.take(slice(-_WINDOW, None))
        x, classes = latest.x.numpy(force=True), latest.y.numpy(force=True)
        self._function = RiverFunction.trained(self._options, x, classes, data.store.class_count)

    def extend(self, data: TrainingData, labels: Labels) -> None:
        x, classes = labels.x.numpy(force=True), labels.y.numpy(force=True)
        self._function = self._function.extended(x, classes, data.store.class_count)

    def function(self) -> RiverFunction:
        return self._function

    def arrays(self) -> Arrays:
        return self._function.arrays()

    def restore(self, arrays: Arrays, data: TrainingData) -> None:
        self._function = RiverFunction.from_arrays(self._options, arrays)
