"""Runs the torch parts on the device that the settings name."""

import copy
from collections.abc import Callable
from typing import Any, cast

import torch

from labelsieve.service.settings import Settings
from labelsieve.streams.encoding.sentences import sentence_model
from labelsieve.streams.errors import UserError


def open_device(settings: Settings) -> None:
    """Raises UserError unless the device can compute in float64, which the posteriors need."""
    if settings.device == "cpu":
        return
    try:
        with torch.device(settings.device):
            torch.ones(1, dtype=torch.float64).sum().item()
    except Exception as error:  # each backend raises its own, and a build without CUDA an AssertionError
        cause = str(error).partition("\n")[0]
        raise UserError(f"wrong setting: device: cannot compute in float64 on {settings.device}: {cause}") from None
    if settings.events.text_model:
        sentence_model(settings.events.text_model).move_to(settings.device)


def on_device[Part](device: str, make: Callable[..., Part], *arguments: object) -> Part:
    """`make(*arguments)`, which is a sampler or a predictor: numpy arrays go in and out, and its tensors stay inside.

    The device is torch's default only within its calls, so other threads and the host program are left alone.
    """
    if device == "cpu":
        return make(*arguments)
    with torch.device(device):
        part = make(*arguments)
    return part if part is None else cast(Part, _OnDevice(part, device))


class _OnDevice:
    def __init__(self, part: object, device: str) -> None:
        self._part, self._device = part, device

    def __deepcopy__(self, memo: dict[int, object]) -> _OnDevice:
        return _OnDevice(copy.deepcopy(self._part, memo), self._device)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._part, name)
        if not callable(found):
            return found

        def call(*arguments: object, **keywords: object) -> object:
            with torch.device(self._device):
                return found(*arguments, **keywords)

        return call
