"""Random draws made by hashing, which need no generator state and ignore how rows are batched."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import Floats, Ints


def uniforms(keys: NDArray[np.generic], salt: str) -> Floats:
    """A draw from [0, 1) for each row of `keys`."""
    digests = b"".join(hashlib.blake2b(salt.encode() + key.tobytes(), digest_size=4).digest() for key in keys)
    return np.frombuffer(digests, dtype="<u4").astype(np.float64) / 2**32


def draw_learners(chances: Floats, keys: NDArray[np.generic], seed: int) -> Ints:
    """A learner for each row of `keys`."""
    cumulative = chances.cumsum()
    drawn: Ints = cumulative.searchsorted(uniforms(keys, f"learner {seed}") * cumulative[-1], side="right")
    return drawn
