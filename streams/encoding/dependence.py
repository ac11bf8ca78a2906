"""How surely labels depend on some columns, by distance covariance (Székely and Rizzo, 2014)."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

FEWEST_ROWS, _FEWEST_VALUES = 5, 8
NO_EVIDENCE = -math.inf


class Distances:
    """Those between the rows of a matrix, centred so that their product with unrelated ones has a mean of 0."""

    def __init__(self, rows: NDArray[np.floating]) -> None:
        rows, count = (rows - rows[0]).astype(np.float32), len(rows)
        squares = np.einsum("ij,ij->i", rows, rows)
        distances = rows @ (-2 * rows.T)
        distances += squares
        distances += squares[:, None]
        np.sqrt(distances.clip(min=0, out=distances), out=distances)
        np.fill_diagonal(distances, 0)
        sums = distances.sum(axis=0)
        means = sums / (count - 2) - sums.sum() / (2 * (count - 1) * (count - 2))
        distances -= means
        distances -= means[:, None]
        np.fill_diagonal(distances, 0)
        size = float(np.linalg.norm(distances))
        self.tells_rows_apart = size > 1e-3 * sums.mean()
        """False where all rows are equally far from each other, as copies are and as values that never repeat."""
        self.unit = distances / -size if self.tells_rows_apart else distances

    @cached_property
    def skew(self) -> float:
        return float(np.vdot(self.unit @ self.unit, self.unit))


def evidence(inputs: Distances, labels: Distances) -> float:
    """A score that is about standard normal if the labels do not depend on the inputs, and large if they do."""
    if not (inputs.tells_rows_apart and labels.tells_rows_apart):
        return NO_EVIDENCE
    count = len(inputs.unit)
    score = float(np.vdot(inputs.unit, labels.unit)) * math.sqrt(count * (count - 3) / 2)
    if score <= 0 or (skew := math.sqrt(8) * inputs.skew * labels.skew) < 1e-3:
        return score
    # By chance it is a weighted sum of chi-squares. Wilson and Hilferty's cube root takes the skew out.
    return 6 / skew * (math.cbrt(1 + skew * score / 2) - 1) + skew / 6


def evidence_of_disorder(numbers: NDArray[np.floating], labels: NDArray[np.floating]) -> float:
    """As `evidence`, that equal numbers have like labels while neighbouring ones do not. Each value counts once."""
    group = np.unique(numbers, return_inverse=True)[1]
    centred, counts = labels - labels.mean(axis=0), np.bincount(group)
    sums, repeats = sums_by_group(centred, group), counts > 1
    if repeats.sum() < _FEWEST_VALUES:
        return NO_EVIDENCE
    pairs = np.square(sums).sum(axis=1) - np.bincount(group, np.square(centred).sum(axis=1))
    equal = pairs[repeats] / (counts * (counts - 1))[repeats]
    steps = (sums[1:] * sums[:-1]).sum(axis=1) / (counts[1:] * counts[:-1])
    neighbouring = np.convolve(np.pad(steps, 1, "edge"), [0.5, 0.5], "valid")[repeats]
    if neighbouring.mean() >= equal.mean() / 2:
        return NO_EVIDENCE
    return float((equal - neighbouring).mean() / ((equal - neighbouring).std(ddof=1) + 1e-9) * math.sqrt(len(equal)))


def sums_by_group(rows: NDArray[np.floating], group: NDArray[np.intp]) -> NDArray[np.float64]:
    sums = np.zeros((group.max() + 1, rows.shape[1]))
    np.add.at(sums, group, rows)
    return sums
