"""Rare-class evidence as exported models of release 0.1.0 hold it. They must keep their predictions; none is made."""

from typing import NamedTuple, Self

from torch import Tensor

from labelsieve.learners.interface import Arrays
from labelsieve.learners.isolation import sound_tensor
from labelsieve.learners.kernel import on_sphere
from labelsieve.learners.naming import under, within
from labelsieve.learners.steps import Chain, chain_arrays, load_chain, run

_CONCENTRATION = 20.0
_TINY = 1e-30


class Densities(NamedTuple):
    """For each class, the log ratio of two kernel density estimates: of its labels, and of the sample."""

    steps: Chain
    """The view, and last the step from ratios to scores."""
    points: Tensor
    groups: Tensor
    """(points, classes + 1) Which density each point belongs to. The sample's is last."""

    def __call__(self, x: Tensor) -> Tensor:
        """(n, classes) To add to the pool's scores."""
        closeness = (on_sphere(run(self.steps[:-1], x)) @ self.points.T).sub_(1.0).mul_(_CONCENTRATION).exp_()
        logs = (closeness @ self.groups).add_(_TINY).log_()
        return run(self.steps[-1:], logs[:, :-1] - logs[:, -1:])

    def arrays(self) -> Arrays:
        own: Arrays = {"points": self.points.numpy(force=True), "groups": self.groups.numpy(force=True)}
        return own | under("steps", chain_arrays(self.steps))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Raises ValueError unless the arrays are whole and finite."""
        points, groups = (sound_tensor(arrays, name, 2) for name in ("points", "groups"))
        return cls(load_chain(within("steps", arrays)), points, groups)
