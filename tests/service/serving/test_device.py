"""The `device` setting, on a simulated GPU. It computes as torch does on the CPU, so all results must be equal."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from labelsieve import Model, Settings, Sieve, UserError, select_rows
from labelsieve.learners.transforms import views
from labelsieve.service.commands.main import app
from labelsieve.service.engine.learner import Learner
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.serving.published import PublishedModel
from labelsieve.streams.files.write import write_rows
from tests.service.serving import simulated_gpu
from tests.service.serving.simulated_gpu import GpuTensor
from tests.service.world import World, two_blobs

TORCH_ON_CPU = "cpu:0"
"""Plain `cpu` serves on numpy, which rounds differently."""
FURTHER_MEMBERS = {
    "members": ["trained", "recent", "frozen-finite", "growing"],
    "river": {"bayes": {"classifier": "naive_bayes.GaussianNB"}},
    "capacity": 50,
}
CASES = {
    "pool": {"model": {}},
    "wide": {"model": {}},
    "further members": {"model": FURTHER_MEMBERS},
    "random": {"model": {"strategy": "random", "members": ["plain"]}},
    "margin": {"model": {"strategy": "margin", "members": ["plain"]}},
    "balanced": {"model": {"goal": "balanced", "members": ["plain"]}},
    "galaxy": {"model": {"strategy": "galaxy", "members": ["plain"]}},
    "targets": {"model": {"members": ["plain"]}, "targets": {"where": {"shop": "x"}}},
    "itl": {"model": {"strategy": "itl", "members": ["plain"]}},
    "ctl": {"model": {"strategy": "ctl", "members": ["plain"]}},
    "paper-gd": {"model": {"strategy": "paper-gd", "capacity": 50, "paper": {"steps": 2}}},
    "paper-select": {"model": {"strategy": "paper-select", "capacity": 50}},
    "regression": {"task": "regression", "model": {"regressors": ["rotated", "stepped", "growing"]}},
}


@pytest.fixture
def gpu(monkeypatch):
    simulated_gpu.install(monkeypatch)


def stream(count, case="pool"):
    events = two_blobs(count, noise=0.1)
    if case == "regression":
        return [each | {"label": each["a"] + each["c"] ** 2} for each in events]
    if case == "wide":
        return [each | {f"n{k}": (each["a"] * k + each["c"]) % 1 for k in range(140)} for each in events]
    if case in ("balanced", "galaxy"):
        return [each | {"label": "rare" if each["a"] > 1.5 else "usual"} for each in events]
    return events


def restarted_world(case, device):
    world, events = World(device=device, budget="20%", quiz_share=0.2, **CASES[case]), stream(400, case)
    world.run(events[:300], batch=100)
    world.restart()
    world.run(events[300:], batch=100)
    return world


def operations(action):
    before = GpuTensor.operations
    action()
    return GpuTensor.operations - before


@pytest.mark.parametrize("case", CASES)
def test_the_scorer_and_the_learner_do_on_a_gpu_what_they_do_on_the_cpu(gpu, case):
    on_gpu, on_cpu = (restarted_world(case, device) for device in ("cuda", TORCH_ON_CPU))
    assert (on_gpu.topics, on_gpu.figures()) == (on_cpu.topics, on_cpu.figures())
    model, events = on_gpu.learner.published_model(), stream(50, case)
    on_numpy = PublishedModel.from_bytes(model.to_bytes(), on_gpu.settings.model_copy(update={"device": "cpu"}))
    assert on_numpy.fitted.predict(events).outputs == pytest.approx(model.fitted.predict(events).outputs, abs=2e-3)


@pytest.mark.parametrize(("device", "used"), [("cuda", True), ("cuda:1", True), ("cpu", False)])
def test_both_roles_compute_on_the_device_and_leave_the_default_alone(gpu, device, used):
    world, events = World(device=device), stream(200)
    assert bool(operations(lambda: world.run(events[:100]))) == used
    assert bool(operations(lambda: world.scorer.process(world.records("events", events[100:])))) == used
    assert type(torch.zeros(1)) is torch.Tensor


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_state_moves_between_devices_without_a_refit(gpu, first, second):
    world, events = World(device=first, model={}), stream(200)
    world.run(events)
    world.save()
    moved = Learner(world.settings.model_copy(update={"device": second}), world.saved.copy())
    assert moved.published_model().to_bytes() == Learner(world.settings, world.saved).published_model().to_bytes()
    assert moved.published_model().version == world.learner.published_model().version


def test_files_saved_on_a_gpu_load_on_either_device(gpu, tmp_path):
    sieve, events = Sieve(device="cuda", model={"strategy": "frozen"}), stream(60)
    sieve.teach(events[:40], [each["label"] for each in events[:40]])
    sieve.save(tmp_path / "state")
    sieve.model().save(tmp_path / "model")
    for device in (TORCH_ON_CPU, "cuda"):
        for model in (
            Model.load(tmp_path / "model", device=device),
            Sieve.load(tmp_path / "state", device=device).model(),
        ):
            assert model.probabilities(events) == sieve.model().probabilities(events)
            assert bool(operations(lambda model=model: model.predict(events))) == (device == "cuda")
    on_numpy = Model.load(tmp_path / "model").probabilities(events)
    assert on_numpy == [pytest.approx(each, abs=2e-3) for each in sieve.model().probabilities(events)]


def test_a_distilled_model_is_made_and_loaded_on_the_device(gpu, tmp_path):
    events, taught = two_blobs(2500), two_blobs(1200, seed=1, prefix="t")

    def probabilities(device):
        sieve = Sieve(budget="0.001%", advance=0, device=device, model={"strategy": "frozen"})
        for start in range(0, len(events), 500):
            sieve.process(events[start : start + 500])
        sieve.teach(taught, [each["label"] for each in taught])
        sieve.model().save(tmp_path / "model")
        assert b"student" in (tmp_path / "model").read_bytes()
        return Model.load(tmp_path / "model", device=device).probabilities(events)

    assert probabilities("cuda") == probabilities(TORCH_ON_CPU)


def test_select_picks_the_same_rows(gpu):
    events = stream(200)

    def picks(device):
        return select_rows(events, events[:30], 5, Settings(device=device)).rows

    assert operations(lambda: picks("cuda"))
    assert picks("cuda") == picks(TORCH_ON_CPU)


@pytest.mark.parametrize("command", ["replay", "select", "predict"])
def test_commands_take_the_device_from_the_environment(gpu, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("labelsieve.ops.logs.configure_logging", lambda *arguments: None)
    events, sieve = stream(120), Sieve(model={"strategy": "frozen"})
    write_rows(tmp_path / "rows.jsonl", events)
    sieve.teach(events, [each["label"] for each in events])
    sieve.model().save("model")
    arguments = {
        "replay": ["rows.jsonl", "--label", "label", "--strategy", "frozen", "--decisions"],
        "select": ["rows.jsonl", "-n", "3", "--output"],
        "predict": ["model", "rows.jsonl", "--output"],
    }[command]

    def output(device):
        done = CliRunner().invoke(app, [command, *arguments, "out.jsonl"], env={"LABELSIEVE_DEVICE": device})
        assert done.exit_code == 0, done.exception
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    assert operations(lambda: output("cuda"))
    assert output("cuda") == output(TORCH_ON_CPU)


def test_the_sentence_model_goes_to_the_device(gpu, monkeypatch):
    monkeypatch.setattr("labelsieve.service.serving.device.sentence_model", sentence_model := Mock())
    Scorer(Settings(device="cuda:1", events={"text_model": "some-model"}))
    sentence_model.assert_called_once_with("some-model")
    sentence_model.return_value.move_to.assert_called_once_with("cuda:1")


@pytest.mark.parametrize("role", [Scorer, Learner])
@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta"])
def test_a_device_that_cannot_compute_is_refused_at_the_start(role, device):
    with pytest.raises(UserError, match=f"device: cannot compute in float64 on {device}"):
        role(Settings(device=device))


@pytest.mark.parametrize(
    ("draw", "refusal"),
    [
        (lambda generator, *shape: torch.randn(shape, generator=generator), "generator"),
        (lambda generator, *shape: torch.randn(shape, generator=generator, device="cpu"), "same device"),
        (lambda generator, *shape: torch.ones(shape).numpy(), "numpy"),
        (lambda generator, *shape: np.asarray(torch.ones(shape)), "numpy"),
    ],
)
def test_the_simulation_notices_a_missing_conversion(gpu, monkeypatch, draw, refusal):
    monkeypatch.setattr(views, "normal", draw)
    with pytest.raises((RuntimeError, TypeError), match=refusal):
        restarted_world("wide", "cuda")
