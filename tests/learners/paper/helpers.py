"""Drives the paper's samplers over arrays, without a budget."""

import numpy as np

from labelsieve.learners.interface import Columns, Labelled
from labelsieve.learners.options import PaperOptions
from labelsieve.learners.paper.sampler import paper_sampler

ONE_NUMBER = Columns(np.array(["number"]), np.zeros(1, dtype=np.int64), np.zeros(1), np.ones(1))
NO_ROWS = np.zeros((0, 1), dtype=np.float32)


def labelled(x, classes, first_serial=0):
    return Labelled(first_serial + np.arange(len(x)), np.float32(x).reshape(-1, 1), np.int64(classes))


def subset(labels, rows):
    return Labelled(*(part[rows] for part in labels[:3]))


def started(strategy, capacity=3000, seed=0, literal=True, **options):
    sampler = paper_sampler(strategy, PaperOptions(literal=literal, **options), capacity, seed)
    sampler.restart(ONE_NUMBER, NO_ROWS, labelled([], []))
    return sampler


def teach(sampler, labels):
    sampler.learn(labels)


def ask(sampler, events):
    """Grant every request, and return the labels that will answer them."""
    rows = sampler.rank(events.x, NO_ROWS, limit=len(events.x)).rows
    serials = np.full(len(events.x), -1)
    serials[rows] = events.serials[rows]
    sampler.decided(events.x, serials)
    return subset(events, rows)


def drive(sampler, events, batch):
    """Returns the serials asked for."""
    asked = []
    for start in range(0, len(events.x), batch):
        answers = ask(sampler, subset(events, slice(start, start + batch)))
        teach(sampler, answers)
        asked += answers.serials.tolist()
    return asked


def ramp(count, seed=0, first_serial=0):
    """P(class 1 | x) rises from 0 to 1 between x = -1 and x = 1."""
    random = np.random.default_rng(seed)
    x = random.uniform(-1.5, 1.5, count)
    return labelled(x, random.random(count) < 0.5 + x / 2, first_serial)


def two_points(count, apart, seed=0, share=0.5):
    """Class 1 at x = apart and class 0 at -apart, without noise. The closer they are, the larger the true S."""
    classes = np.random.default_rng(seed).random(count) < share
    return labelled(np.where(classes, apart, -apart), classes)


def reference_points(x, actions):
    rows = np.column_stack([x, np.ones(len(x))])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return np.array([np.kron(np.eye(2)[action], row) for row, action in zip(rows, actions, strict=True)])


def reference_kernel(a, b):
    cosine = np.clip(a @ b.T, -1, 1)
    angle = np.arccos(cosine)
    return (np.sin(angle) + 2 * (np.pi - angle) * cosine) / np.pi


def true_complexity(apart):
    """sqrt(h' H^-1 h) of `two_points`."""
    points = reference_points([-apart, -apart, apart, apart], [0, 1, 0, 1])
    rewards = np.array([1.0, 0.0, 0.0, 1.0])
    return np.sqrt(rewards @ np.linalg.solve(reference_kernel(points, points), rewards))
