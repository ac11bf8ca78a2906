"""The comparison of Yu, Shi and Yu (2023), with labelsieve's estimators.

500 first labels, then 20 rounds of 500 smallest-margin labels from a pool of 30,000 and a quiz of 100. The risk is the
cross-entropy on 10,000 other images.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from benchmarks.harness.datasets import PIXELS, load_stream
from benchmarks.harness.tables import markdown
from labelsieve.learners.risk import quiz_estimators as risk
from labelsieve.learners.risk import stopping

ROUNDS, ROUND_LABELS, QUIZ_LABELS, EPOCHS = 20, 500, 100, 2
POOL, QUIZZABLE, HOLD_OUT = np.arange(30_000), np.arange(30_000, 40_000), np.arange(60_000, 70_000)
FEEDBACK = ("no", "random", "chosen")
SHOWN_ROUNDS = (4, 8, 12, 16, 20)


@dataclass
class History:
    squared_errors: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    risks: list[float] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    checkpoints: list[stopping.Checkpoint] = field(default_factory=list)


class Experiment:
    def __init__(self, images: Tensor, labels: NDArray[np.int64], feedback: str, seed: int) -> None:
        torch.manual_seed(seed)
        self._images, self._labels, self._feedback = images, labels, feedback
        self._random = np.random.default_rng(seed)
        self._net = nn.Sequential(nn.Linear(images.shape[1], 64), nn.ReLU(), nn.Dropout(0.3), nn.Linear(64, 10))
        self._optimiser = torch.optim.Adam(self._net.parameters(), 2e-3, weight_decay=1e-4, fused=True)
        self._trained = self._random.choice(POOL, ROUND_LABELS, replace=False)
        self._quizzes = np.empty(0, dtype=np.int64)
        self._weights, self._survival = np.empty((2, 0))

    def run(self) -> History:
        history, guesses = History(), np.zeros(len(QUIZZABLE))
        self._train(epochs=30)
        for _ in range(ROUNDS):
            unlabelled = np.setdiff1d(POOL, self._trained)
            best_two = np.sort(self._probabilities(POOL)[unlabelled], axis=1)[:, -2:]
            self._trained = np.append(self._trained, unlabelled[np.diff(best_two).ravel().argsort()[:ROUND_LABELS]])
            self._train(EPOCHS)
            beliefs, held = self._probabilities(QUIZZABLE), self._probabilities(HOLD_OUT)
            self._draw_quiz(beliefs)
            history.risks.append(-np.log(held[np.arange(len(held)), self._labels[HOLD_OUT]]).mean())
            history.accuracies.append((held.argmax(axis=1) == self._labels[HOLD_OUT]).mean())
            estimates, variance = self._estimates(beliefs)
            for name, estimate in estimates.items():
                history.squared_errors[name].append((estimate - history.risks[-1]) ** 2)
            changed, guesses = (guesses != beliefs.argmax(axis=1)).mean(), beliefs.argmax(axis=1)
            history.checkpoints.append(stopping.Checkpoint(estimates["integrated"], variance, changed))
            self._feed_back(beliefs)
        return history

    def _train(self, epochs: int) -> None:
        self._net.train()
        for _ in range(epochs):
            for rows in np.array_split(self._random.permutation(self._trained), len(self._trained) // 128):
                self._optimiser.zero_grad()
                nn.functional.cross_entropy(self._net(self._images[rows]), torch.tensor(self._labels[rows])).backward()
                self._optimiser.step()
        self._net.eval()

    @torch.no_grad()
    def _probabilities(self, span: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._net(self._images[span[0] : span[-1] + 1]).double().softmax(dim=1).clamp(min=1e-12).numpy()

    def _draw_quiz(self, beliefs: NDArray[np.float64]) -> None:
        spread = np.sqrt(_loss_variance(beliefs))
        chances = 0.8 * spread / spread.sum() + 0.2 / len(spread)
        drawn = self._random.choice(len(chances), QUIZ_LABELS, p=chances)
        self._quizzes = np.append(self._quizzes, drawn)
        self._weights = np.append(self._weights, 1 / chances[drawn])
        self._survival = np.append(self._survival, np.ones(QUIZ_LABELS))

    def _estimates(self, beliefs: NDArray[np.float64]) -> tuple[dict[str, float], float]:
        losses = -np.log(beliefs[self._quizzes, self._labels[QUIZZABLE[self._quizzes]]])
        entropy, variances = -(beliefs * np.log(beliefs)).sum(axis=1), _loss_variance(beliefs)[self._quizzes]
        rounds = np.arange(len(losses)) // QUIZ_LABELS
        weights = self._survival * risk.integrate_rounds(self._weights, variances + variances.mean(), rounds)
        estimates = {
            "latest quiz alone": np.average(losses[-QUIZ_LABELS:], weights=self._weights[-QUIZ_LABELS:]),
            "integrated": entropy.mean() + weights @ (losses - entropy[self._quizzes]),
            "integrated, no control variate": weights @ losses,
        }
        return estimates, weights**2 @ variances

    def _feed_back(self, beliefs: NDArray[np.float64]) -> None:
        if self._feedback == "no":
            return
        newest = self._quizzes[-QUIZ_LABELS:]
        kept = np.full(QUIZ_LABELS, 0.5)
        if self._feedback == "chosen":
            wrong = beliefs[newest].argmax(axis=1) != self._labels[QUIZZABLE[newest]]
            kept = np.array(
                list(map(risk.hold_out_probability, wrong, self._diversity(QUIZZABLE[newest]), strict=True))
            )
        stays = self._random.random(QUIZ_LABELS) < kept
        self._survival[-QUIZ_LABELS:] = stays / kept
        self._trained = np.append(self._trained, QUIZZABLE[newest[~stays]])

    @torch.no_grad()
    def _diversity(self, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """|x| under the inverse of A = I + sum of x x' over the training set, on hidden features; the largest is 1."""
        trained, asked = (self._net[:2](self._images[each]).double().numpy() for each in (self._trained, rows))
        widths = np.sqrt((asked * np.linalg.solve(trained.T @ trained + np.eye(64), asked.T).T).sum(axis=1))
        return widths / widths.max()


def _loss_variance(beliefs: NDArray[np.float64]) -> NDArray[np.float64]:
    losses = -np.log(beliefs)
    return ((beliefs * losses**2).sum(axis=1) - (beliefs * losses).sum(axis=1) ** 2).clip(min=1e-12)


def _stop(history: History, combined: bool) -> int:
    """The round at which the rule stops. Prediction stability alone is the same rule with the risk held constant."""
    checkpoints = [each if combined else each._replace(risk=0) for each in history.checkpoints]
    return next((count for count in range(1, ROUNDS) if stopping.has_settled(checkpoints[:count])), ROUNDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    errors, risks, stops = [], [], []
    for name in PIXELS:
        stream = load_stream(options.data, name, seed=0, limit=None)
        images = torch.tensor(np.array(stream.rows, dtype=np.uint8)) / 255
        labels = np.array(stream.labels, dtype=np.int64)
        runs = {
            feedback: [Experiment(images, labels, feedback, seed).run() for seed in range(options.seeds)]
            for feedback in FEEDBACK
        }
        for feedback, histories in runs.items():
            for estimator in histories[0].squared_errors if feedback == "no" else ["integrated"]:
                means = np.mean([history.squared_errors[estimator] for history in histories], axis=0)
                errors.append(
                    [name, estimator, feedback, *(f"{1000 * means[count - 1]:.2f}" for count in SHOWN_ROUNDS)]
                )
        risks.append([name, *(f"{fmean(history.risks[-1] for history in runs[each]):.3f}" for each in FEEDBACK)])
        for rule, combined in (("stable predictions", False), ("combined", True)):
            ends = [(_stop(history, combined), history) for history in runs["chosen"]]
            accuracy = fmean(history.accuracies[count - 1] for count, history in ends)
            stops.append([name, rule, f"{fmean(count for count, _ in ends):.1f}", f"{accuracy:.2%}"])
    print(markdown(["Squared error x 1000", "Estimate", "Feedback", *map("Round {}".format, SHOWN_ROUNDS)], errors))
    print("", markdown(["Risk at round 20", *(f"{each} feedback" for each in FEEDBACK)], risks), sep="\n")
    print("", markdown(["Stopping", "Rule", "Round", "Accuracy"], stops), sep="\n")


if __name__ == "__main__":
    main()
