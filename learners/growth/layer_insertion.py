"""Where a new layer helps most, and with which weights (Krishnanunni, Bui-Thanh and Dawson, arXiv 2502.06885).

A layer with weights e Phi, put after hidden layer l, changes the training loss by -e^2 Phi' Q_l Phi + O(e^3).
Q_l has one block for each new neuron, so its top eigenvectors come from small eigenproblems.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from labelsieve.learners.growth.network import ResidualNetwork, TrainingLoss

_SIZES = [0.01 * 1.5**step for step in range(14)]


class Insertion(NamedTuple):
    position: int
    direction: Tensor
    """(width, width + 1) A row of unit norm for each neuron that is to be active, and zeros for the others."""
    derivative: float
    """Phi' Q Phi"""

    def into(self, network: ResidualNetwork, size: float) -> ResidualNetwork:
        return network.inserted(self.position, size * self.direction, self.direction.any(dim=1))


def derivative_blocks(network: ResidualNetwork, loss: TrainingLoss) -> Tensor:
    """(depth, width, width + 1, width + 1) Q_lr = (sum_s p_slr z_sl z_sl' - decay I) / 2.

    z is the state with a 1 appended, and the adjoint p is minus the loss's gradient with respect to the state.
    """
    trace = network.trace(loss.x)
    adjoints = network.signals(trace, loss.y - trace.sums[-1]).states
    blocks = [(p.T[:, None, :] * z.T) @ z for p, z in zip(adjoints, trace.inputs[1:], strict=True)]
    return (torch.stack(blocks) - loss.decay * torch.eye(blocks[0].shape[-1], dtype=torch.float32)) / 2


def best_insertion(network: ResidualNetwork, loss: TrainingLoss) -> Insertion | None:
    """None if no small layer lowers the loss. A neuron is active if its eigenvalue is half the best or more."""
    values, vectors = torch.linalg.eigh(derivative_blocks(network, loss))
    values, vectors = values[..., -1], vectors[..., -1]
    active = (values > 0) & (values >= values.amax(dim=1, keepdim=True) / 2)
    derivatives = (values * active).sum(dim=1)
    position = int(derivatives.argmax())
    if not active[position].any():
        return None
    return Insertion(position, vectors[position] * active[position, :, None], float(derivatives[position]))


def line_search(network: ResidualNetwork, loss: TrainingLoss, insertion: Insertion) -> ResidualNetwork | None:
    """Enlarge the new layer for as long as the loss falls. None if it does not fall at all."""
    best, least = None, loss(network)
    for size in _SIZES:
        grown = insertion.into(network, size)
        if not (value := loss(grown)) < least:
            break
        best, least = grown, value
    return best


def insert_by_derivative(network: ResidualNetwork, loss: TrainingLoss) -> ResidualNetwork | None:
    insertion = best_insertion(network, loss)
    return line_search(network, loss, insertion) if insertion else None
