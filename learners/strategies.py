"""From a strategy's name to its sampler, and from stored arrays back to a predictor."""

import torch

from labelsieve.learners.interface import Arrays, Predictor, Sampler
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.paper_model import PaperModel
from labelsieve.learners.paper_sampler import PaperSampler
from labelsieve.learners.sampler import KernelPredictor, NtkSampler


def make_sampler(options: ModelOptions, seed: int) -> Sampler:
    if options.strategy.startswith("paper-"):
        return PaperSampler(options.strategy, options.paper, options.capacity, seed)
    return NtkSampler(options, seed)


def load_predictor(arrays: Arrays, options: ModelOptions) -> Predictor:
    """Raises ValueError unless the arrays are a sound model."""
    if "paper" in arrays:
        return PaperModel.from_arrays(arrays)
    try:
        return KernelPredictor(**{name: torch.tensor(value) for name, value in arrays.items()})
    except TypeError as error:
        raise ValueError(f"not a model: {error}") from error
