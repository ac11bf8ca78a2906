"""Streaming active learning: ask only for the labels worth paying for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labelsieve.service.api import LabelRequest, Sieve
    from labelsieve.service.model import Model
    from labelsieve.service.river_classifier import ActiveClassifier
    from labelsieve.streams.errors import UserError
    from labelsieve.streams.messages import Prediction

__all__ = ["ActiveClassifier", "LabelRequest", "Model", "Prediction", "Sieve", "UserError"]

# Imported on first use, so that the command line starts without torch.
_HOMES = {
    "ActiveClassifier": "service.river_classifier",
    "LabelRequest": "service.api",
    "Model": "service.model",
    "Prediction": "streams.messages",
    "Sieve": "service.api",
    "UserError": "streams.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labelsieve' has no attribute {name!r}")
    return getattr(import_module(f"labelsieve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
