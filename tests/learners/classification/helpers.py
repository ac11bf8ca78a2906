"""Small synthetic streams, and a loop that drives a sampler as the learner does."""

import numpy as np

from labelsieve.learners.factory import make_sampler
from labelsieve.learners.interface import Columns, Labelled
from labelsieve.learners.options import ModelOptions


def number_columns(count):
    return Columns(np.array(["number"] * count), np.arange(count), np.zeros(count), np.ones(count))


def blobs(count, seed=0, classes=2, columns=4, spread=2.0):
    """Unit Gaussians about centres on a circle in the first two columns; the others are noise."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=count)
    x = random.normal(size=(count, columns))
    x[:, :2] += spread * np.c_[np.cos(2 * np.pi * y / classes), np.sin(2 * np.pi * y / classes)]
    return x.astype(np.float32), y


def labelled(x, y, first_serial=0):
    return Labelled(first_serial + np.arange(len(y)), x, np.asarray(y, dtype=np.int64))


def fitted(x, y, unlabelled=None, seed=0, **options):
    sampler = make_sampler(ModelOptions(**options), seed)
    sampler.restart(number_columns(x.shape[1]), x if unlabelled is None else unlabelled, labelled(x, y))
    return sampler


def teach(sampler, x, y, first_serial, batch=5):
    for start in range(0, len(y), batch):
        rows = slice(start, start + batch)
        sampler.learn(labelled(x[rows], y[rows], first_serial + start))


def drive(sampler, x, y, first_serial, batch=30, picks=2):
    """Ask for the best few of each batch and learn them. Returns the rows asked for."""
    asked = []
    for start in range(0, len(y), batch):
        rows = start + sampler.rank(x[start : start + batch], x[:0], picks).rows
        teach(sampler, x[rows], y[rows], first_serial + len(asked))
        asked += rows.tolist()
    return asked


def error(sampler, x, y):
    return float(np.mean(sampler.predictor().score(x).probabilities.argmax(axis=1) != y))
