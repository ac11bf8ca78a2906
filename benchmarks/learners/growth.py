"""Growth by the topological derivative against fixed networks and insertion at random.

python -m benchmarks.learners.growth --data DIR [--seeds 10]
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.integrate import solve_ivp
from threadpoolctl import threadpool_limits
from torch import Tensor

from benchmarks.harness.datasets import load_stream, prepared_features
from benchmarks.harness.tables import markdown
from labelsieve.learners.growth.layer_insertion import Insertion, best_insertion, insert_by_derivative, line_search
from labelsieve.learners.growth.network import ResidualNetwork, TrainingLoss
from labelsieve.learners.growth.schedule import GrowingNetwork, Insert
from labelsieve.learners.interface import Floats
from labelsieve.learners.options import GrowthOptions
from labelsieve.learners.rules.transductive import pick_for_targets
from labelsieve.learners.standalone.experiment_design import ExperimentDesigner

IONISATION_ENERGIES = np.array([15.8, 27.6, 40.7])
"""Of argon, in eV."""
FIRST_LABELS = 10
CANDIDATES = 200


class Task(NamedTuple):
    """The pool's labels are revealed as they are picked. Targets are standardised."""

    pool: Tensor
    targets: Tensor
    test: Tensor
    test_targets: Tensor
    labels: int


def charge_rates(unit: Floats) -> Floats:
    """dn/dt = R n for four charge states of a plasma. `unit` places temperature, density and neutral share."""
    temperature, density, neutrals = 10 ** (np.array([0.3, 13, -4]) + np.array([1.3, 5, 3]) * unit)
    ratio, charge = temperature / IONISATION_ENERGIES, np.arange(1, 4)
    ionisation = 1e-5 * np.sqrt(ratio) * np.exp(-1 / ratio) / (IONISATION_ENERGIES**1.5 * (6 + ratio))
    radiative, three_body = 5.2e-14 * charge / np.sqrt(ratio), 8.75e-27 * charge**3 * temperature**-4.5 * density
    exchange = 1e-9 * charge * neutrals * (charge > 1)
    rates = density * (np.diag(ionisation, -1) + np.diag(radiative + three_body + exchange, 1))
    return rates - np.diag(rates.sum(axis=0))


def steady_state(unit: Floats) -> Floats:
    """The shares of the charge states, from neutral gas, after thirty times the slowest relaxation time."""
    rates = charge_rates(unit)
    slowest = np.sort(np.abs(np.linalg.eigvals(rates)))[1]
    solved = solve_ivp(
        lambda _, shares: rates @ shares, (0, 30 / slowest), [1, 0, 0, 0], "LSODA", jac=lambda *_: rates, rtol=1e-6
    )
    return solved.y[:, -1]


def plasma_task(seed: int) -> Task:
    unit = np.random.default_rng(seed).random((CANDIDATES + 300, 3))
    return _task((unit - 0.5) * 12**0.5, np.array([steady_state(row) for row in unit]), tested=300, labels=50)


def kin8nm_task(data: Path, seed: int) -> Task:
    stream = load_stream(data, "kin8nm", seed)
    return _task(prepared_features(stream), np.array(stream.labels, float)[:, None], tested=2000, labels=500)


def _task(x: Floats, targets: Floats, tested: int, labels: int) -> Task:
    inputs = torch.tensor(x / x.shape[1] ** 0.5).float()
    outputs = torch.tensor((targets - targets.mean(axis=0)) / targets.std(axis=0)).float()
    return Task(inputs[tested:], outputs[tested:], inputs[:tested], outputs[:tested], labels)


def insert_at_random(generator: torch.Generator, network: ResidualNetwork, loss: TrainingLoss) -> ResidualNetwork:
    """As many neurons as the derivative would connect, and the same line search, but a random place and direction."""
    width, best = len(network.weights[0]), best_insertion(network, loss)
    active = torch.randperm(width, generator=generator) < (best.direction.any(dim=1).sum() if best else 1)
    direction = torch.nn.functional.normalize(torch.randn(width, width + 1, generator=generator)) * active[:, None]
    insertion = Insertion(int(torch.randint(network.depth, (), generator=generator)), direction, 0.0)
    return line_search(network, loss, insertion) or insertion.into(network, 0.1)


def never_insert(network: ResidualNetwork, loss: TrainingLoss) -> None:
    """A fixed network still gets the further training that comes with each trial."""


def like_grown(start: GrowingNetwork, grown: ResidualNetwork, generator: torch.Generator) -> GrowingNetwork:
    """The grown network's layers and connections from the first label, with random weights."""
    inner = []
    for connected in grown.connections[1:-1]:
        spread = 0.5 * connected.sum(dim=1, keepdim=True).clamp(min=1).rsqrt()
        inner.append(torch.randn(connected.shape, generator=generator) * spread * connected)
    weights = (start.network.weights[0], *inner, torch.zeros_like(grown.weights[-1]))
    return replace(start, network=ResidualNetwork(weights, grown.connections))


def learn(task: Task, state: GrowingNetwork, insert: Insert, seed: int) -> ResidualNetwork:
    """Rounds of training, each followed by picks by Cohn's rule on the network's gradient features."""
    random, rows = np.random.default_rng(seed), torch.arange(FIRST_LABELS)
    while True:
        x, targets = task.pool[rows], task.targets[rows]
        state = state.after_round(x, targets, torch.arange(len(rows)), len(rows), insert)
        if len(rows) == task.labels:
            return state.network
        posterior, features = state.posterior(x, targets)
        candidates = torch.tensor(random.permutation(np.setdiff1d(np.arange(len(task.pool)), rows))[:CANDIDATES])
        points, count = features(task.pool[candidates]), min(state.next_round, task.labels) - len(rows)
        rows = torch.cat([rows, candidates[pick_for_targets(posterior, points, points, "vtl", count).rows]])


def compare(task: Task, seed: int) -> dict[str, tuple[float, int]]:
    """Each design's error on the test inputs, and its final depth."""
    start, generator = GrowingNetwork.start(task.pool.shape[1], GrowthOptions(), seed), torch.Generator()
    generator.manual_seed(1000 + seed)
    grown = learn(task, start, insert_by_derivative, seed)
    networks = {
        "derivative": grown,
        "random insertion": learn(task, start, partial(insert_at_random, generator), seed),
        "fixed small": learn(task, start, never_insert, seed),
        "fixed final size": learn(task, like_grown(start, grown, generator), never_insert, seed),
    }
    test = TrainingLoss(task.test, task.test_targets, decay=0.0)
    return {name: (test.mean_error(network) ** 0.5, network.depth) for name, network in networks.items()}


def report(title: str, make_task: Callable[[int], Task], seeds: range) -> None:
    runs, rows = [compare(make_task(seed), seed) for seed in seeds], []
    ours = np.array([run["derivative"][0] for run in runs])
    for name in runs[0]:
        errors, depths = np.array([run[name] for run in runs]).T
        gap, standard_error = (errors - ours).mean(), (errors - ours).std(ddof=1) / len(seeds) ** 0.5
        against = [f"{gap:+.3f} ± {standard_error:.3f}", f"{(ours < errors).sum()} of {len(seeds)}"]
        rows.append([name, f"{errors.mean():.3f}", f"{depths.mean():.1f}", *(against if gap else ["", ""])])
    print(
        markdown([title, "error", "depth", "against the derivative", "derivative wins"], rows), end="\n\n", flush=True
    )


def report_designer(seeds: range) -> None:
    """`ExperimentDesigner` on the same steady state, with its own suggestions and with uniform inputs."""
    test = np.random.default_rng(0).random((300, 3))
    truth, rows = np.array([steady_state(row) for row in test]), []
    for name in ("suggested", "uniform"):
        figures = []
        for seed in seeds:
            designer, random = ExperimentDesigner([(0, 1)] * 3, seed=seed), np.random.default_rng(1 + seed)
            for count in (FIRST_LABELS, *[2] * 20):
                inputs = designer.suggest(count) if name == "suggested" else random.random((count, 3))
                designer.observe(inputs, [steady_state(row) for row in inputs])
            mean, low, high, *_ = designer.predict(test)
            error = np.sqrt(np.square((mean - truth) / truth.std(axis=0)).mean())
            figures.append([error, ((low <= truth) & (truth <= high)).mean()])
        rows.append([name, *(f"{figure:.3f}" for figure in np.mean(figures, axis=0))])
    print(markdown(["designer, 50 runs", "error", "coverage"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds kin8nm.csv.gz")
    parser.add_argument("--seeds", type=int, default=10, help="the noisier steady state runs three times as many")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        report("steady state, 10 to 50 labels", plasma_task, range(3 * arguments.seeds))
        report("kin8nm, 10 to 500 labels", partial(kin8nm_task, arguments.data), range(arguments.seeds))
        report_designer(range(5))


if __name__ == "__main__":
    main()
