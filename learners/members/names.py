"""What the names of the classes say about a text, before any label. Labels then decide how much that counts."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from labelsieve.learners.interface import Columns
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.transforms.steps import Chain, Normalise, Project, Rescale, Softmax, run

_SHARPNESS, _CLAIM_SHARPNESS = 10.0, 25.0
_MEANING_OVER_HASHES = 2.0
_BALANCING_ROUNDS, _PULL, _LEAST_CLAIM = 3, 1.5, 2.0


def likeness_to_names(columns: Columns, sample: Tensor) -> Chain:
    """Scores from the cosine between an event's text and each name, as both differ from the usual text."""
    if columns.class_names is None:
        return ()
    text = torch.tensor(columns.kind == "text").float()
    meaning = text * torch.tensor(columns.centre != 0)
    # Where numbers in the texts have given the hashes more weight, names are still matched mostly by meaning.
    if size := float((sample * meaning).norm()):
        text += meaning * max(_MEANING_OVER_HASHES * float((sample * (text - meaning)).norm()) / size - 1, 0)
    view: Chain = (Rescale(text, -text * sample.sum(dim=0) / (len(sample) + 1)), Normalise(text.new_ones(1)))
    names, events = run(view, torch.tensor(columns.class_names)), run(view, sample)
    # People word things otherwise than a name does, so each name moves towards the events that it claims.
    claims = (_CLAIM_SHARPNESS * events @ names.T).softmax(dim=1)
    for _ in range(_BALANCING_ROUNDS):
        claims = normalize(normalize(claims, p=1, dim=0), p=1, dim=1)
    names = normalize(names + _PULL * claims.T @ events / (claims.sum(dim=0)[:, None] + _LEAST_CLAIM))
    return (*view, Project(_SHARPNESS * names.T.contiguous()), Softmax(text.new_full((1,), -1 / len(names))))


def trust(posterior: Posterior, likeness: Tensor) -> float:
    """The factor on the names' scores at the labels, by generalised least squares. Its prior is 1, give or take 1."""
    solved, label_variance = posterior.solve(likeness), 1 / likeness.shape[1]
    agreement, size = float((solved * posterior.y).sum()), float((solved * likeness).sum())
    return max((agreement + label_variance) / (size + label_variance), 0.0)
