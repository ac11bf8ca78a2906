"""Seeded random tensors. They are drawn on the CPU and then moved, so that a seed means the same on every device."""

import torch
from torch import Tensor


def normal(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.as_tensor(torch.randn(shape, generator=generator, device="cpu", dtype=torch.float32))


def uniform(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.as_tensor(torch.rand(shape, generator=generator, device="cpu", dtype=torch.float32))
