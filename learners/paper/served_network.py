"""What scorers need of the mirrored network of `paper-gd`: its inputs and its stored form."""

import math

import numpy as np

from labelsieve.learners.arrays import Array, Place, library_of, to_numpy
from labelsieve.learners.interface import Arrays
from labelsieve.learners.networks.relu import Network


def doubled(points: Array) -> Array:
    """Each row twice over, at its old length."""
    return library_of(points).concatenate([points, points], axis=1) / math.sqrt(2)


def network_arrays(network: Network | None) -> Arrays:
    return {} if network is None else dict(zip(("hidden", "output"), map(to_numpy, network.weights), strict=True))


def stored_network(arrays: Arrays, place: Place) -> Network | None:
    if "hidden" not in arrays:
        return None
    hidden, output = (place(arrays[name].astype(np.float32)) for name in ("hidden", "output"))
    return Network((hidden, output), len(hidden) ** 0.5)
