"""Active fine-tuning of a torch module: choose a batch for the targets, have it labelled, train, and embed again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from labelsieve.learners.interface import Ints
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.rules.transductive import Gain, Picks, pick_for_targets

Embedder = Callable[[Tensor], Tensor]
"""From a batch of inputs to (batch, d) features, usually the module's last hidden layer."""
Training = Callable[[Tensor, Tensor], object]
"""Trains the module on all inputs labelled so far and their labels."""


class _DotProduct:
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b.T

    def diagonal(self, a: Tensor) -> Tensor:
        return a.square().sum(dim=1)


def pick_by_embedding(
    candidates: Tensor,
    targets: Tensor,
    count: int,
    rule: Gain = "vtl",
    noise: float = 0.1,
    observed: Tensor | None = None,
) -> Picks:
    """The candidates that teach a linear model on these (n, d) embeddings most about the targets.

    `observed` holds the embeddings of earlier labels, and `noise` is a label's standard deviation.

    >>> pick_by_embedding(torch.eye(3), targets=torch.tensor([[0.0, 0.1, 1.0]]), count=2).rows.tolist()
    [2, 1]
    """
    observed = candidates[:0] if observed is None else observed
    for name, rows in (("candidates", candidates), ("targets", targets), ("observed", observed)):
        if rows.ndim != 2 or rows.shape[1] != candidates.shape[-1]:
            raise ValueError(f"{name} must have the shape (n, {candidates.shape[-1]}), not {tuple(rows.shape)}")
        if not rows.isfinite().all():
            raise ValueError(f"the embeddings of {name} are not finite")
    if count < 0 or not 0 < noise < np.inf:
        raise ValueError(f"count must not be negative and noise must be positive: got {count} and {noise}")
    candidates, targets, observed = (rows.detach().cpu().double() for rows in (candidates, targets, observed))
    if len(observed) > observed.shape[1]:
        # A linear model's covariance depends on its observations only through X'X = R'R.
        observed = torch.linalg.qr(observed, mode="r").R
    posterior = Posterior.fit(_DotProduct(), noise**2, observed, torch.zeros(len(observed), 1, dtype=torch.float32))
    return pick_for_targets(posterior, candidates, targets, rule, count)


class ActiveFineTuner:
    """Chooses rows of `pool` to label so that `module` becomes good on `targets`, which need no labels.

    Embeddings are scaled to unit length. A round looks at `most_candidates` rows of the pool, drawn afresh.

    >>> module, pool = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2)), torch.randn(200, 2)
    >>> tuner = ActiveFineTuner(module, embed=module[:2], pool=pool, targets=torch.randn(20, 2) + 1)
    >>> tuner.run(label=lambda rows: (pool[rows].sum(dim=1) > 2).long(), rounds=3, count=5)
    >>> len(tuner.labels)
    15
    """

    def __init__(
        self,
        module: nn.Module,
        embed: Embedder,
        pool: Tensor,
        targets: Tensor,
        train: Training | None = None,
        rule: Gain = "vtl",
        noise: float = 0.1,
        most_candidates: int = 10_000,
        batch_size: int = 256,
        seed: int = 0,
    ) -> None:
        if not len(pool) or not len(targets) or pool.shape[1:] != targets.shape[1:]:
            raise ValueError(
                f"pool and targets need rows of one shape: got {tuple(pool.shape)}, {tuple(targets.shape)}"
            )
        if min(most_candidates, batch_size) < 1:
            raise ValueError("most_candidates and batch_size must be at least 1")
        self._module, self._embed, self._train = module, embed, train or self._train_classifier
        self._pool, self._targets = pool, targets
        self._rule, self._noise, self._most_candidates, self._batch_size = rule, noise, most_candidates, batch_size
        self._random = np.random.default_rng(seed)
        self._asked = np.zeros(len(pool), dtype=np.bool_)
        self.labels: dict[int, Tensor] = {}
        """By row of the pool."""

    def ask(self, count: int) -> Ints:
        """Rows to label next. Rows asked earlier count as observed, answered or not, and never come again."""
        rows = self._random.permutation(np.flatnonzero(~self._asked))[: max(self._most_candidates, count)]
        if not len(rows):
            return rows
        observed = self._embedded(self._pool[np.flatnonzero(self._asked).tolist()]) if self._asked.any() else None
        candidates, targets = self._embedded(self._pool[rows.tolist()]), self._embedded(self._targets)
        picked: Ints = rows[pick_by_embedding(candidates, targets, count, self._rule, self._noise, observed).rows]
        self._asked[picked] = True
        return picked

    def tell(self, rows: Ints | Sequence[int], labels: Tensor | Sequence[int]) -> None:
        """Record the labels of these rows, and train on all labels so far."""
        numbers = [int(row) for row in rows]
        if len(numbers) != len(labels) or not all(0 <= row < len(self._pool) for row in numbers):
            raise ValueError(f"need one label for each row, and rows from 0 to {len(self._pool) - 1}")
        self._asked[numbers] = True
        self.labels.update(zip(numbers, torch.as_tensor(labels), strict=True))
        if numbers:
            self._train(self._pool[list(self.labels)], torch.stack(list(self.labels.values())))

    def run(self, label: Callable[[Ints], Tensor | Sequence[int]], rounds: int, count: int) -> None:
        """Ask, label and train `rounds` times, or until the pool is used up."""
        for _ in range(rounds):
            rows = self.ask(count)
            if not len(rows):
                return
            self.tell(rows, label(rows))

    def _embedded(self, inputs: Tensor) -> Tensor:
        with _evaluating(self._module), torch.no_grad():
            batches = torch.split(inputs, self._batch_size)
            parts = [self._embed(batch.to(self._device)).flatten(1).cpu() for batch in batches]
        return nn.functional.normalize(torch.cat(parts).double(), dim=1)

    def _train_classifier(self, inputs: Tensor, classes: Tensor, steps: int = 50, rate: float = 1e-3) -> None:
        """Adam on the cross-entropy. In evaluation mode, tiny batches spoil no batch norm and no dropout is drawn."""
        optimiser = torch.optim.Adam([each for each in self._module.parameters() if each.requires_grad], lr=rate)
        with _evaluating(self._module), torch.enable_grad():
            for _ in range(steps):
                rows = self._random.permutation(len(inputs))[: self._batch_size]
                logits = self._module(inputs[rows.tolist()].to(self._device))
                optimiser.zero_grad()
                torch.autograd.backward(
                    nn.functional.cross_entropy(logits, classes[rows.tolist()].to(self._device).long())
                )
                optimiser.step()

    @property
    def _device(self) -> torch.device:
        return next(self._module.parameters(), self._pool).device


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Afterwards each layer has its own mode back, since users freeze single layers."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, training in modes:
            layer.training = training
