"""Streaming active learning: ask only for the labels worth paying for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labelsieve.learners.growth.schedule import GrowingNetwork as GrowingNetwork
    from labelsieve.learners.rules.galaxy import Galaxy as Galaxy
    from labelsieve.learners.standalone.experiment_design import ExperimentDesigner as ExperimentDesigner
    from labelsieve.learners.standalone.fine_tuning import ActiveFineTuner as ActiveFineTuner
    from labelsieve.learners.standalone.fine_tuning import pick_by_embedding as pick_by_embedding
    from labelsieve.learners.standalone.safe_optimisation import GaussianProcess as GaussianProcess
    from labelsieve.learners.standalone.safe_optimisation import SafeOptimiser as SafeOptimiser
    from labelsieve.service.api.model import Model as Model
    from labelsieve.service.api.river import ActiveClassifier as ActiveClassifier
    from labelsieve.service.api.select import select_rows as select_rows
    from labelsieve.service.api.sieve import LabelRequest as LabelRequest
    from labelsieve.service.api.sieve import Sieve as Sieve
    from labelsieve.service.settings import Settings as Settings
    from labelsieve.streams.errors import UserError as UserError
    from labelsieve.streams.messages import Prediction as Prediction

# Imported on first use, so that the command line starts without torch.
_HOMES = {
    "ActiveClassifier": "service.api.river",
    "ActiveFineTuner": "learners.standalone.fine_tuning",
    "ExperimentDesigner": "learners.standalone.experiment_design",
    "Galaxy": "learners.rules.galaxy",
    "GaussianProcess": "learners.standalone.safe_optimisation",
    "GrowingNetwork": "learners.growth.schedule",
    "LabelRequest": "service.api.sieve",
    "Model": "service.api.model",
    "Prediction": "streams.messages",
    "SafeOptimiser": "learners.standalone.safe_optimisation",
    "Settings": "service.settings",
    "Sieve": "service.api.sieve",
    "UserError": "streams.errors",
    "pick_by_embedding": "learners.standalone.fine_tuning",
    "select_rows": "service.api.select",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labelsieve' has no attribute {name!r}")
    return getattr(import_module(f"labelsieve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
