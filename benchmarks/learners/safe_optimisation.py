"""Safe optimisation against a SafeOpt-style baseline: python -m benchmarks.learners.safe_optimisation"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, median, stdev
from typing import NamedTuple

import numpy as np
import torch

from labelsieve.learners.interface import Floats
from labelsieve.learners.standalone.safe_optimisation import GaussianProcess, SafeOptimiser

NEAR = 0.05
"""The optimum counts as found when the recommended point is this close to it, as a share of the gain over the start."""
STAYS = 5
"""It must stay so for this many samples."""


@dataclass(frozen=True)
class Problem:
    """In both, the objective is largest in a place that is not safe, and there is a lesser peak beside the start."""

    points: Floats
    start: Floats
    objective: Callable[[Floats], Floats]
    constraint: Callable[[Floats], Floats]
    prior: GaussianProcess


def bump(x: Floats, centre: list[float], width: float) -> Floats:
    return np.exp(-0.5 * np.square((x - centre) / width).sum(axis=-1))


def square_grid(low: float, high: float, side: int) -> Floats:
    return np.stack(np.meshgrid(*[np.linspace(low, high, side)] * 2), axis=-1).reshape(-1, 2)


PROBLEMS = {
    "1-d": Problem(
        points=np.linspace(-6, 8, 281)[:, None],
        start=np.array([0.0]),
        objective=lambda x: 0.6 * bump(x, [-0.5], 1) + 1.4 * bump(x, [3.5], 1) + 2 * bump(x, [7], 1),
        constraint=lambda x: 1.3 * (bump(x, [-2.5], 1.3) + bump(x, [0.2], 1.2) + bump(x, [3.5], 1.2)) - 0.3,
        prior=GaussianProcess(length=1.0, noise=0.05),
    ),
    "2-d": Problem(
        points=square_grid(-3, 3, 31),
        start=np.array([-0.6, -0.6]),
        objective=lambda x: 0.6 * bump(x, [-1, -1], 1) + 1.4 * bump(x, [1.2, 0.6], 1) + 2 * bump(x, [-2.6, 2.8], 1),
        constraint=lambda x: 1.9 * bump(x, [0, 0], 1.6) - 0.5,
        prior=GaussianProcess(length=1.0, noise=0.05),
    ),
}


class SafeOpt(SafeOptimiser):
    """The same beliefs, safe set and recommendation. It asks the widest of the possible maximisers and expanders."""

    def ask(self) -> Floats:
        low, high = self.bounds
        safe = self.safe_set()
        wanted = safe & (high[0] >= low[0, safe].max())
        inside, outside = self._points[safe], self._points[~safe]
        posterior = self._posteriors[1]
        # An expander is a safe point which, if measured at its upper bound, would make another point safe.
        covariance, variances = posterior.covariance(outside, inside), posterior.variance(inside)
        gain = covariance / (variances + posterior.ridge)
        means = posterior.mean(outside) + self._priors[1].mean + gain * self._beta * variances.sqrt()
        widths = torch.sqrt((posterior.variance(outside)[:, None] - gain * covariance).clamp(min=0))
        wanted[safe] |= (means >= self._beta * widths).any(dim=0).numpy()
        return self.points[np.where(wanted, (high - low).max(axis=0), -np.inf).argmax()]


class Run(NamedTuple):
    samples: int | None
    """Until the optimum was found; None if it was not."""
    unsafe: int


def run(problem: Problem, method: type[SafeOptimiser], seed: int, most_samples: int) -> Run:
    optimiser = method(problem.points, problem.start, problem.prior, [problem.prior], seed=seed)
    optimum = problem.objective(problem.points[problem.constraint(problem.points) >= 0]).max()
    enough = optimum - NEAR * (optimum - problem.objective(problem.start))
    random = np.random.default_rng(seed)
    unsafe = streak = 0
    for sample in range(1, most_samples + 1):
        point = optimiser.ask()
        unsafe += bool(problem.constraint(point) < 0)
        errors = random.normal(0, problem.prior.noise, 2)
        optimiser.tell(point, problem.objective(point) + errors[0], problem.constraint(point) + errors[1])
        best = optimiser.best()
        streak = streak + 1 if problem.objective(best) >= enough and problem.constraint(best) >= 0 else 0
        if streak == STAYS:
            return Run(sample - STAYS + 1, unsafe)
    return Run(None, unsafe)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--most-samples", type=int, default=150)
    options = parser.parse_args()
    print(
        "| Problem | Method | Found | Samples, mean | Median | Most | Unsafe samples |\n|---|---|---|---|---|---|---|"
    )
    for name, problem in PROBLEMS.items():
        for method in (SafeOptimiser, SafeOpt):
            runs = [run(problem, method, seed, options.most_samples) for seed in range(options.runs)]
            samples = [each.samples or options.most_samples for each in runs]
            found, unsafe = sum(each.samples is not None for each in runs), sum(each.unsafe for each in runs)
            mean = f"{fmean(samples):.1f} ± {stdev(samples) / len(samples) ** 0.5:.1f}"
            cells = name, method.__name__, f"{found}/{len(runs)}", mean, median(samples), max(samples), unsafe
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
