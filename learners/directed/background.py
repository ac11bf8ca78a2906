"""Fits `Resemblance`: the regression on the sample as background, and on the labels given that."""

import torch
from torch import Tensor

from labelsieve.learners.directed.isolation import Isolation, isolation_of
from labelsieve.learners.directed.resemblance import MixedScores, Resemblance
from labelsieve.learners.kernels.ntk import chords, quick_ntk
from labelsieve.learners.members.label_store import Labels

_RARE = 0.4
"""A class is rare if it is predicted less than this share as often as it would be if all were equally common."""
_LEAST_SAMPLE = 10
_MOST_LABELS = 250
"""Of the rare classes, and as many of the others."""
_SAMPLE_RIDGE, _RARE_RIDGE = 1.0, 0.1
_COMMON_RIDGES = (1.5, 0.1)
"""To predict and to ask. Labelled events of common classes were chosen for looking rare. Taken at full weight they hide
the rare class's outskirts, which balanced accuracy needs, but they keep requests from a place that has failed."""
_GUESSED_SHARE = 0.007
"""To predict, this share of the references counts for each rare class. The sample holds some of it, and they would
otherwise count against their own kind."""
_LOUDNESS, _FEW_LOUDNESS = 0.5, 5.0
"""To predict, the regression is multiplied by the first, plus the second over the class's labels. A few labels leave
most of their class with faint scores, which no threshold would reach."""
_ISOLATION_GAIN = 0.25
_SAY, _FADING, _SCALED_FADING = 0.9, 0.0025, 0.1
"""The pool gains say with each label, and quickly if it has found that only some columns matter."""


class Background:
    """The part of the regression that no label changes."""

    def __init__(self, isolation: Isolation, sample: Tensor) -> None:
        """`sample` holds none of the references, whose own scores are too low."""
        self.isolation, self.sample = isolation, isolation.embed(sample)
        gram = quick_ntk(chords(isolation.references, isolation.references))
        gram.diagonal().add_(_SAMPLE_RIDGE)
        self._precision = torch.cholesky_inverse(torch.linalg.cholesky(gram)).double()
        self._rows: dict[int, Tensor] = {}
        to_references = chords(self.sample, isolation.references)
        self.sample_kernel, self.sample_isolation = quick_ntk(to_references), isolation_of(to_references)

    def relate(self, labels: Labels) -> tuple[Tensor, ...]:
        """Their points, their kernel against the references, and that times the precision. Each is computed once."""
        serials, references = labels.serials.tolist(), self.isolation.references
        if missing := [row for row, serial in enumerate(serials) if serial not in self._rows]:
            # In float64 a row does not depend on the batch it came in, so a restored model equals an unbroken one.
            points = self.isolation.embed(labels.x[missing].double())
            kernel = quick_ntk(chords(points, references.double()))
            rows = torch.cat([points, kernel, kernel @ self._precision], dim=1).float()
            self._rows |= {serials[row]: each.clone() for row, each in zip(missing, rows, strict=True)}
        self._rows = {serial: self._rows[serial] for serial in serials}
        widths = references.shape[1], references.shape[1] + len(references)
        return torch.stack([self._rows[serial] for serial in serials]).tensor_split(widths, dim=1)

    def regress(self, gram: Tensor, explained: Tensor, of_references: Tensor, of_labels: Tensor) -> Tensor:
        """(references + labels, classes) The weights that fit these values.

        `gram` is the kernel among the labels given the references, with its ridges. `explained` comes from `relate`.
        """
        own = torch.linalg.solve(gram, (of_labels - explained @ of_references).double()).float()
        return torch.cat([(self._precision @ of_references.double()).float() - explained.T @ own, own])


def fit_resemblance(
    background: Background, scores: Tensor, labels: Labels, scaled: float
) -> tuple[Resemblance, MixedScores] | None:
    """With its scores for the background's sample, for which `scores` are the pool's. None if no class is rare.

    `scaled` is the weight in the pool of members that learn a scale for each column.
    """
    count, references = scores.shape[1], background.isolation.references
    if min(len(scores), len(references)) < _LEAST_SAMPLE or count < 2:
        return None
    held = labels.y.bincount(minlength=count)
    rarity = (1 - scores.argmax(dim=1).bincount(minlength=count) * count / (_RARE * len(scores))) * (held > 0)
    rare = rarity > 0
    if not rare.any():
        return None
    of_rare = rare[labels.y]
    labels = labels.take(torch.cat([side.nonzero()[-_MOST_LABELS:, 0] for side in (of_rare, ~of_rare)]))
    points, to_references, explained = background.relate(labels)
    members = torch.eye(count, dtype=torch.float32)[labels.y] * rare
    # The kernel among the labels once the sample has been observed.
    gram = (quick_ntk(chords(points, points)) - explained @ to_references.T).double()
    to_predict, to_ask = (gram + torch.where(rare[labels.y], _RARE_RIDGE, each).diag() for each in _COMMON_RIDGES)
    nobody = members.new_zeros(len(references), count)
    guessed = _likeliest(background.regress(to_predict, explained, nobody, members)[: len(references)]) * rare
    loudness = _LOUDNESS + _FEW_LOUDNESS / held.clamp(min=1)
    predicting = loudness * background.regress(to_predict, explained, guessed, members)
    both = 2 * torch.cat([predicting, background.regress(to_ask, explained, nobody, members)], dim=1)
    theirs, own = both[: len(references)], both[len(references) :]
    sums = background.sample_kernel @ theirs + quick_ntk(chords(background.sample, points)) @ own
    # An isolated event is likelier to be of a rare class, however little it resembles that class's labels.
    isolation = background.sample_isolation
    gain = _ISOLATION_GAIN * sums.std(dim=0) / (isolation.std() + 0.05 * isolation.mean() + 1e-6)
    weights = torch.cat([both, gain[None], (-1 - gain * isolation.mean())[None]])
    say = _SAY * (2 * rarity).clamp(0, 1) / (1 + held * (_FADING + _SCALED_FADING * scaled**2))
    fitted = Resemblance(points.contiguous(), weights, say)
    return fitted, fitted.mixed(sums, isolation, scores)


def _likeliest(weights: Tensor) -> Tensor:
    """1 for the references that each class's regression scores highest: those whose weight pulls it down most."""
    rows = weights.topk(round(_GUESSED_SHARE * len(weights)), dim=0, largest=False).indices
    return torch.zeros_like(weights).scatter_(0, rows, 1.0)
