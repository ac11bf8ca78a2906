"""Published regret beside true pseudo-regret, where P(y | x) is known: python -m benchmarks.service.quizzes.regret"""

import argparse
from itertools import product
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
BOUNDARIES = {
    "curved": lambda x: x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]),
    "flat": lambda x: x[:, :3].sum(axis=1) - 1,
}


def simulate(shape: str, sharpness: float, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    x = random.normal(size=(EVENTS, 5))
    chance = 1 / (1 + np.exp(-sharpness * BOUNDARIES[shape](x)))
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
    return {
        "True pseudo-regret": expected_mistakes(served) - np.minimum(chance, 1 - chance).sum(),
        "Its published bound": learner.pseudo_regret_bound,
        "True regret to the final model": expected_mistakes(served) - final,
        "Published regret": learner.figures.regret.estimate,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    configure_logging("warning")
    rows = []
    for shape, sharpness in product(BOUNDARIES, SHARPNESS):
        runs = [simulate(shape, sharpness, seed) for seed in seeds]
        ratios = [run["Its published bound"] / run["True pseudo-regret"] for run in runs]
        means = (f"{fmean(run[name] for run in runs):,.0f}" for name in runs[0])
        held = f"{sum(ratio >= 1 for ratio in ratios)} of {len(runs)}"
        rows.append([shape, str(sharpness), *means, held, f"{min(ratios):.2f} to {max(ratios):.2f}"])
    print(markdown(["Boundary", "Sharpness", *runs[0], "Bound held", "Bound / truth"], rows))


if __name__ == "__main__":
    main()
