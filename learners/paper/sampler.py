"""Chooses between the two forms of `paper-frozen`, `paper-gd` and `paper-select`."""

from labelsieve.learners.interface import Sampler
from labelsieve.learners.options import PaperOptions
from labelsieve.learners.paper.literal import LiteralSampler
from labelsieve.learners.paper.steered import SteeredSampler
from labelsieve.learners.strategies import ModelName


def paper_sampler(model: ModelName, options: PaperOptions, capacity: int, seed: int) -> Sampler:
    return (LiteralSampler if options.literal else SteeredSampler)(model, options, capacity, seed)
