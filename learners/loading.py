"""From stored arrays back to a predictor. Nothing that this module imports needs torch."""

from functools import partial

import numpy as np

from labelsieve.learners.classification.blend import Blend
from labelsieve.learners.directed.predictor import DirectedPredictor
from labelsieve.learners.interface import Arrays, Predictor
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.paper.model import PaperModel
from labelsieve.learners.paper.steered_model import SteeredModel
from labelsieve.learners.regression.blend import BlendedEstimator
from labelsieve.learners.transforms.functions import ChainFunction, ScoreFunction
from labelsieve.learners.transforms.river_function import RiverFunction


def load_predictor(arrays: Arrays, options: ModelOptions, classes: bool = True) -> Predictor:
    """Raises ValueError unless the arrays are a sound model."""
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("a value is not finite")
    _keep_freed_blocks()
    try:
        if not classes:
            return BlendedEstimator.from_arrays(arrays)
        if "paper" in arrays:
            return PaperModel.from_arrays(arrays)
        blend = Blend.from_arrays(arrays, partial(_function, options))
        return DirectedPredictor.from_arrays(blend, arrays) or blend
    except KeyError as error:
        raise ValueError(f"the model or the settings lack {error}") from error
    except (ArithmeticError, IndexError, TypeError, RuntimeError, ValueError) as error:
        raise ValueError(f"its parts do not fit together: {error}") from error


def can_be_placed(predictor: Predictor) -> bool:
    """Whether it scores tensors once it is `placed`. The paper's models are always served on numpy."""
    return not isinstance(predictor, PaperModel | SteeredModel)


def _keep_freed_blocks() -> None:
    """glibc gives memory back to the system, unless it has seen a larger piece freed. This one is never touched.

    Scoring would otherwise spend up to half its time on page faults for the same few temporaries.
    """
    np.empty(2**23, np.uint8)


def _function(options: ModelOptions, member: str, arrays: Arrays) -> ScoreFunction:
    if not member.startswith("river-"):
        return ChainFunction.from_arrays(arrays)
    return RiverFunction.from_arrays({f"river-{name}": each for name, each in options.river.items()}[member], arrays)
