"""The paper's base learners at one moment, and the mirrored network of `paper-gd` with its training, TrainNN."""

import hashlib
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.interface import Arrays, Floats, Ints, Matrix, Scores
from labelsieve.learners.kernels.ntk import on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.networks.relu import Network
from labelsieve.learners.paper.rule import FROZEN_KERNEL, RIDGE, Verdicts, action_points, decide

LEAST_LEAD = 1e-4
"""Keeps the action taken the likelier class when it wins on its width alone."""


def uniforms(keys: NDArray[np.generic], salt: str) -> Floats:
    """A draw from [0, 1) for each row of `keys`. A hash needs no generator state and ignores how rows are batched."""
    digests = b"".join(hashlib.blake2b(salt.encode() + key.tobytes(), digest_size=4).digest() for key in keys)
    return np.frombuffer(digests, dtype="<u4").astype(np.float64) / 2**32


@dataclass(frozen=True, eq=False)
class PaperModel:
    scale: float
    """Brings an input row to about unit length."""
    posteriors: tuple[Posterior, ...]
    """One for each learner. Learners without labels share one object, which is evaluated once."""
    gammas: Floats
    chances: Floats
    """How likely each learner is to be drawn; 0 once it is eliminated."""
    network: Network | None
    """The trained network of `paper-gd`. Its posterior is over gradients and supplies the widths only."""
    slack: float
    class_count: int
    seed: int

    def points(self, x: Matrix, actions: Ints | int) -> Tensor:
        """What the kernel or the network takes in."""
        points = action_points(on_sphere(torch.tensor(x, dtype=torch.float64) * self.scale).float(), actions)
        return points if self.network is None else doubled(points)

    def features(self, points: Tensor) -> Tensor:
        """What the posteriors hold. Each row begins with its point."""
        return points if self.network is None else self.network.tangent_features(points)

    def draw(self, keys: NDArray[np.generic]) -> Ints:
        """A learner for each row of `keys`."""
        cumulative = self.chances.cumsum()
        drawn: Ints = cumulative.searchsorted(uniforms(keys, f"learner {self.seed}") * cumulative[-1], side="right")
        return drawn

    def verdicts(self, x: Matrix, drawn: Ints) -> Verdicts:
        """(events,) Each event as judged by its own learner."""
        means, widths = np.zeros((2, 2, len(x)))
        for learner in np.unique(drawn):
            rows = drawn == learner
            means[:, rows], widths[:, rows] = self._estimate(self.posteriors[learner], self._both_actions(x[rows]))
        return decide(means, widths, self.gammas[drawn], self.slack)

    def all_verdicts(self, x: Matrix) -> Verdicts:
        """(learners, events)"""
        points = self._both_actions(x)
        estimates = {posterior: self._estimate(posterior, points) for posterior in set(self.posteriors)}
        means, widths = np.stack([estimates[posterior] for posterior in self.posteriors], axis=2)
        return decide(means, widths, self.gammas[:, None], self.slack)

    def score(self, x: Matrix) -> Scores:
        verdicts = self.verdicts(x, self.draw(x))
        second = 0.5 + (verdicts.actions - 0.5) * verdicts.leads.clip(LEAST_LEAD, 1)
        probabilities = np.column_stack([1 - second, second]) if self.class_count == 2 else np.ones((len(x), 1))
        return Scores(probabilities.astype(np.float32), np.zeros(len(x), dtype=np.float32))

    def _both_actions(self, x: Matrix) -> Tensor:
        return torch.cat([self.points(x, 0), self.points(x, 1)])

    def _estimate(self, posterior: Posterior, points: Tensor) -> Floats:
        """(2, actions, events) Means and widths."""
        means = posterior.mean(points) if self.network is None else self.network(points).double()
        return (
            torch.stack([means[:, 0], posterior.variance(self.features(points)).sqrt()])
            .reshape(2, 2, -1)
            .numpy(force=True)
        )

    def arrays(self) -> Arrays:
        """Cholesky factors are left out: they are far larger than the points that they follow from."""
        arrays: Arrays = {
            "paper": np.array([self.class_count, self.seed]),
            "constants": np.array([self.scale, self.slack]),
            "gammas": self.gammas,
            "chances": self.chances,
            "counts": np.array([len(posterior) for posterior in self.posteriors]),
            "features": torch.cat([posterior.points for posterior in self.posteriors]).float().numpy(force=True),
            "rewards": torch.cat([posterior.y for posterior in self.posteriors]).float().numpy(force=True),
        }
        if self.network is not None:
            arrays["hidden"], arrays["output"] = (weight.numpy(force=True) for weight in self.network.weights)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        network = None
        if "hidden" in arrays:
            hidden, output = (torch.tensor(arrays[name], dtype=torch.float32) for name in ("hidden", "output"))
            network = Network((hidden, output), len(hidden) ** 0.5)
        kernel = FROZEN_KERNEL if network is None else network.tangent_kernel
        features, rewards = torch.tensor(arrays["features"]), torch.tensor(arrays["rewards"]).reshape(-1, 1)
        prior = Posterior.fit(kernel, RIDGE, features[:0], rewards[:0])
        counts = arrays["counts"].tolist()
        posteriors = tuple(
            Posterior.fit(kernel, RIDGE, points, y) if len(points) else prior
            for points, y in zip(torch.split(features, counts), torch.split(rewards, counts), strict=True)
        )
        class_count, seed = arrays["paper"].astype(np.int64).tolist()
        scale, slack = arrays["constants"].tolist()
        gammas, chances = (arrays[name].astype(np.float64) for name in ("gammas", "chances"))
        if not gammas.shape == chances.shape == (len(posteriors),):
            raise ValueError("the learners do not line up")
        if chances.min() < 0 or not np.isclose(chances.sum(), 1) or not 0 <= class_count <= 2:
            raise ValueError("the chances or the number of classes are out of range")
        model = cls(scale, posteriors, gammas, chances, network, slack, class_count, seed)
        columns = features.shape[1] if network is None else network.weights[0].shape[1] // 2
        model.score(np.zeros((1, columns // 2 - 1), dtype=np.float32))  # Arrays that do not fit together fail here.
        return model


def mirrored_network(inputs: int, width: int, seed: int) -> Network:
    """Two copies of one random network with opposite output weights, so that it starts at 0 on `doubled` rows."""
    hidden, output = Network.random([inputs, width // 2, 1], torch.Generator().manual_seed(seed)).weights
    return Network(
        (torch.kron(torch.eye(2, dtype=torch.float32), hidden), torch.cat([output, -output], dim=1)), math.sqrt(width)
    )


def doubled(points: Tensor) -> Tensor:
    """Each row twice over, at its old length."""
    return torch.cat([points, points], dim=1) / math.sqrt(2)


def train_nn(initial: Network, x: Tensor, rewards: Tensor, steps: int) -> Network:
    """Full gradient steps from `initial` on sum (f - reward)^2 / 2 + m |weights - initial|^2 / 2.

    With that penalty the linearised network solves ridge regression with ridge 1, which is what the widths assume.
    """
    scale, width = initial.output_scale, initial.output_scale**2
    x, rewards = x.to(initial.weights[0].dtype), rewards.to(initial.weights[0].dtype)
    # The kernel's trace bounds its top eigenvalue, so this is at most 1 / curvature at the start.
    step_size = 1 / (width * (1 + float(initial.tangent_kernel.diagonal(initial.tangent_features(x)).sum())))
    network = Network(tuple(weight.clone() for weight in initial.weights), scale)
    for _ in range(steps):
        inputs = network.layer_inputs(x)
        signals = network.signals(inputs, network.output(inputs) - rewards)
        for weight, start, signal, layer_input in zip(network.weights, initial.weights, signals, inputs, strict=True):
            weight.lerp_(start, step_size * width).addmm_(signal.T, layer_input, alpha=-step_size * scale)
    return network
