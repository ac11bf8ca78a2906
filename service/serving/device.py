"""Runs the models on the device that the settings name. On the CPU, a scorer does without torch."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, cast

from labelsieve.learners.arrays import placed
from labelsieve.learners.interface import Arrays, Estimates, Matrix, Predictor, Sampler, Scores
from labelsieve.learners.loading import can_be_placed
from labelsieve.service.settings import Settings
from labelsieve.streams.encoding.sentences import sentence_model
from labelsieve.streams.errors import UserError


def open_device(settings: Settings) -> None:
    """Raises UserError unless the device can compute in float64, which the posteriors need."""
    if settings.device == "cpu":
        return
    import torch

    try:
        with torch.device(settings.device):
            torch.ones(1, dtype=torch.float64).sum().item()
    except Exception as error:  # each backend raises its own, and a build without CUDA an AssertionError
        cause = str(error).partition("\n")[0]
        raise UserError(f"wrong setting: device: cannot compute in float64 on {settings.device}: {cause}") from None
    if settings.events.text_model:
        sentence_model(settings.events.text_model).move_to(settings.device)


def sampler_on(device: str, make: Callable[..., Sampler], *arguments: object) -> Sampler:
    """`make(*arguments)`: numpy arrays go in and out, and its tensors stay inside.

    The device is torch's default only within its calls, so other threads and the host program are left alone.
    """
    if device == "cpu":
        return make(*arguments)
    with _as_default(device):
        return cast(Sampler, _SamplerOnDevice(make(*arguments), device))


def predictor_on(device: str, predictor: Predictor) -> Predictor:
    return _PredictorOnDevice(predictor, device) if device != "cpu" and can_be_placed(predictor) else predictor


def _as_default(device: str) -> AbstractContextManager[object]:
    import torch

    return torch.device(device)


class _PredictorOnDevice:
    def __init__(self, predictor: Predictor, device: str) -> None:
        import torch

        self._on_host, self._device, self._place = predictor, device, torch.tensor
        with _as_default(device):
            self._placed = placed(predictor, self._place)

    def score(self, x: Matrix) -> Scores | Estimates:
        with _as_default(self._device):
            return self._placed.score(cast(Matrix, self._place(x)))

    def arrays(self) -> Arrays:
        return self._on_host.arrays()


class _SamplerOnDevice:
    def __init__(self, sampler: Sampler, device: str) -> None:
        self._sampler, self._device = sampler, device

    def __deepcopy__(self, memo: dict[int, object]) -> _SamplerOnDevice:
        return _SamplerOnDevice(copy.deepcopy(self._sampler, memo), self._device)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._sampler, name)
        if not callable(found):
            return found

        def call(*arguments: object, **keywords: object) -> object:
            with _as_default(self._device):
                return found(*arguments, **keywords)

        return call
