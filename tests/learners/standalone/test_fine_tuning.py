import numpy as np
import pytest
import torch
from torch import nn

from labelsieve.learners.standalone.fine_tuning import ActiveFineTuner

CLASSES = 8


def blobs(classes, seed):
    noise = np.random.default_rng(seed).standard_normal((len(classes), CLASSES))
    return torch.tensor(3 * np.eye(CLASSES)[classes] + 0.4 * noise, dtype=torch.float32)


@pytest.fixture
def module():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(CLASSES, 64), nn.ReLU(), nn.Dropout(0.5), nn.Linear(64, CLASSES))


def tuner_for(module, size=400, **options):
    truth = torch.arange(size) % CLASSES
    return ActiveFineTuner(module, module[:3], blobs(truth, 0), blobs([2, 5] * 10, 1), **options), truth


def test_it_labels_and_learns_the_classes_of_the_targets(module):
    tuner, truth = tuner_for(module)
    tuner.run(lambda rows: truth[rows], rounds=3, count=2)
    assert len(tuner.labels) == 6
    assert np.isin(truth[list(tuner.labels)], [2, 5]).mean() > 0.8
    assert module.eval()(blobs([2, 5] * 50, 2)).argmax(dim=1).tolist() == [2, 5] * 50


def test_it_leaves_the_global_generator_and_each_layer_s_mode_alone(module):
    module[0].eval()
    state = torch.get_rng_state()
    tuner, truth = tuner_for(module)
    tuner.run(lambda rows: truth[rows], rounds=1, count=3)
    assert torch.equal(torch.get_rng_state(), state)
    assert [layer.training for layer in module] == [False, True, True, True]


def test_own_training_gets_all_labels_and_no_row_is_asked_twice(module):
    sizes = []
    tuner, truth = tuner_for(module, size=10, train=lambda inputs, labels: sizes.append((len(inputs), len(labels))))
    unanswered = tuner.ask(3).tolist()
    tuner.run(lambda rows: truth[rows].tolist(), rounds=9, count=4)
    assert sizes == [(4, 4), (7, 7)]
    assert sorted([*unanswered, *tuner.labels]) == list(range(10))


def test_bad_input_is_named(module):
    with pytest.raises(ValueError, match="rows of one shape"):
        ActiveFineTuner(module, module[:3], torch.zeros(5, 8), torch.zeros(5, 7))
    tuner, _ = tuner_for(module, size=10)
    for rows, labels in (([1, 2], [0]), ([10], [0])):
        with pytest.raises(ValueError, match="one label for each row, and rows from 0 to 9"):
            tuner.tell(rows, labels)
