"""Published regret beside true pseudo-regret, where P(y | x) is known: python -m benchmarks.service.quizzes.regret"""

import argparse
from statistics import fmean

import numpy as np
import torch

from benchmarks.harness.tables import markdown
from labelsieve.ops.logs import configure_logging
from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import Settings

EVENTS = 10_000
SHARPNESS = (1, 3, 10)
"""Multiplies the log-odds: the larger, the less noise in the labels."""


def simulate(sharpness: float, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    x = random.normal(size=(EVENTS, 5))
    chance = 1 / (1 + np.exp(-sharpness * (x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]))))
    labels = np.where(random.random(EVENTS) < chance, "yes", "no")
    rows = [
        dict(zip("abcde", row, strict=True), label=str(label)) for row, label in zip(x.tolist(), labels, strict=True)
    ]
    served: list[object] = []
    replay = Replay(Settings(budget="3%", seed=seed))
    learner = replay.run([rows], lambda _, scored: served.extend(scored.values)).learner

    def expected_mistakes(predictions: list[object]) -> float:
        said = np.array(predictions, dtype=object)
        return float((1 - chance * (said == "yes") - (1 - chance) * (said == "no")).sum())

    final = expected_mistakes(list(replay.learner.published_model().fitted.predict(rows).values))
    estimate, low, high = learner.figures.regret
    return {
        "True pseudo-regret": expected_mistakes(served) - np.minimum(chance, 1 - chance).sum(),
        "Its published bound": learner.pseudo_regret_bound,
        "True regret to the final model": expected_mistakes(served) - final,
        "Published regret": estimate,
        "Low": low,
        "High": high,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    configure_logging("warning")
    rows = []
    for sharpness in SHARPNESS:
        runs = [simulate(sharpness, seed) for seed in seeds]
        held = sum(run["True pseudo-regret"] <= run["Its published bound"] for run in runs)
        means = (f"{fmean(run[name] for run in runs):,.0f}" for name in runs[0])
        rows.append([str(sharpness), *means, f"{held} of {len(runs)}"])
    print(markdown(["Sharpness", *runs[0], "Bound held"], rows))


if __name__ == "__main__":
    main()
