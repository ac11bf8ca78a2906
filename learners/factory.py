"""From a strategy's name to its sampler, and from stored arrays back to a predictor."""

import math

from labelsieve.learners.calibration import Calibration
from labelsieve.learners.classification.blend import Blend
from labelsieve.learners.classification.distillation import Student
from labelsieve.learners.classification.sampler import NtkSampler
from labelsieve.learners.directed.predictor import PREFIX, DirectedPredictor
from labelsieve.learners.directed.sampler import DirectedSampler, is_directed
from labelsieve.learners.interface import Arrays, Predictor, Sampler, within
from labelsieve.learners.members.base import ChainFunction, ScoreFunction
from labelsieve.learners.members.river import RiverFunction
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.paper.model import PaperModel
from labelsieve.learners.paper.sampler import PaperSampler
from labelsieve.learners.transforms.steps import load_chain


def make_sampler(options: ModelOptions, seed: int, targeted: bool = False) -> Sampler:
    """Raises ValueError if the options name a river classifier that cannot be made."""
    if options.strategy.startswith("paper-"):
        return PaperSampler(options.strategy, options.paper, options.capacity, seed)
    return (DirectedSampler if is_directed(options, targeted) else NtkSampler)(options, seed)


def load_predictor(arrays: Arrays, options: ModelOptions) -> Predictor:
    """Raises ValueError unless the arrays are a sound model."""
    if "paper" in arrays:
        return PaperModel.from_arrays(arrays)
    try:
        weights = {name: float(weight.item()) for name, weight in within("weights", arrays).items()}
        functions = {name: _load_function(name, within(f"experts/{name}", arrays), options) for name in weights}
        # Format 1 has only the sharpness.
        further = (float(arrays[name].item()) for name in ("bend", "ceiling") if name in arrays)
        calibration = Calibration(float(arrays["sharpness"].item()), *further)
        checked = tuple(index for index in arrays["checked_class"].tolist() if index >= 0)
        student = Student.from_arrays(within("student", arrays)) if within("student", arrays) else None
        in_dispute = "in_dispute" in arrays and bool(arrays["in_dispute"].item())
        blend = Blend(functions, weights, calibration, checked, bool(arrays["screens"].item()), student, in_dispute)
    except KeyError as error:
        raise ValueError(f"the model or the settings lack {error}") from error
    if not weights or not all(
        0 < number < math.inf
        for number in (calibration.sharpness, 1 + calibration.bend, calibration.ceiling, *weights.values())
    ):
        raise ValueError("the model's weights are not positive numbers")
    return DirectedPredictor.from_arrays(blend, arrays) if within(PREFIX, arrays) else blend


def _load_function(name: str, arrays: Arrays, options: ModelOptions) -> ScoreFunction:
    if not arrays:
        raise KeyError(name)
    if name.startswith("river-"):
        return RiverFunction.from_arrays(options.river[name.removeprefix("river-")], arrays)
    return ChainFunction(load_chain(arrays))
