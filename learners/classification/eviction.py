"""Which labels stay in the core once it is full."""

import torch
from torch import Tensor

from labelsieve.learners.margins import lead_of
from labelsieve.learners.members.label_store import Labels

_NOISE_LEAD = -0.2
_RARE_SHARE = 0.4
"""Of an even share. Favouring a class that is merely the smaller one would make the kernels predict it too often."""


def worth_keeping(core: Labels, left_out: Tensor | None) -> Tensor:
    """Of each label: much if its class is rare, little if the others predict it by a wide margin.

    One that they contradict is worth little too, or the core of a noisy stream would fill up with its noise.
    """
    counts = core.y.bincount()
    rarity = (_RARE_SHARE * core.size / len(counts) / counts[core.y]).clamp(min=1.0).square()
    if left_out is None:
        return rarity
    lead = lead_of(core.y, left_out).clamp(max=1.0)
    return rarity * torch.where(lead > _NOISE_LEAD, torch.exp(-2.5 * lead.clamp(min=0.0)), 0.1)
