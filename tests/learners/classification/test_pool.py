import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from labelsieve.learners.factory import make_sampler
from labelsieve.learners.interface import Labelled
from labelsieve.learners.loading import load_predictor
from labelsieve.learners.options import ModelOptions
from tests.learners.classification.helpers import blobs, drive, error, fitted, labelled, number_columns, teach

BAYES = {"bayes": {"classifier": "naive_bayes.GaussianNB"}}
MEMBERS = [*ModelOptions().members, "frozen-finite"]


def stored(arrays):
    return safetensors.numpy.load(safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()}))


@pytest.fixture(scope="module")
def trained():
    """Tests must not teach it."""
    return fitted(*blobs(80, classes=3), unlabelled=blobs(200, seed=1, classes=3)[0])


@pytest.mark.parametrize("member", MEMBERS)
def test_each_member_learns_alone_and_reaches_scorers(member):
    sampler, (x, y) = fitted(*blobs(60, classes=3), members=[member]), blobs(400, seed=1, classes=3)
    assert error(sampler, x, y) < 0.16
    received = load_predictor(stored(sampler.predictor().arrays()), ModelOptions())
    np.testing.assert_allclose(received.score(x).probabilities, sampler.predictor().score(x).probabilities, atol=1e-5)
    assert sampler.widths(blobs(60, classes=3)[0]).mean() < sampler.widths(3 * x).mean() <= 1


def test_chosen_labels_beat_random_ones():
    x, _ = blobs(3000, columns=6, spread=0)
    y, errors = (x[:, 0] + x[:, 1] ** 2 > 0.7).astype(int), {}
    for strategy in ("ntk", "random"):
        sampler = fitted(x[:10], y[:10], unlabelled=x[:200], strategy=strategy, members=["plain", "gradient"])
        drive(sampler, x[200:1700], y[200:1700], 10)
        errors[strategy] = error(sampler, x[1700:], y[1700:])
    assert errors["ntk"] < 0.7 * errors["random"]


def test_the_member_that_suits_the_stream_wins_and_a_hopeless_one_is_eliminated():
    x, blind = blobs(200, columns=30, spread=0)[0], {"blind": {"classifier": "dummy.PriorClassifier"}}
    sampler = fitted(x[:20], x[:20, 0] > 0, unlabelled=x, members=["plain", "gradient"], river=blind)
    teach(sampler, x[20:], (x[20:, 0] > 0).astype(int), 20, batch=20)
    status = sampler.status()
    assert status.weights["gradient"] > 0.8
    assert "river-blind" in {member for member, _ in status.eliminations}


@pytest.mark.parametrize("classes", [[], [0, 0, 0]])
def test_it_asks_with_no_labels_and_with_one_class(classes):
    x, _ = blobs(40)
    sampler = fitted(x[: len(classes)], classes, unlabelled=x[:0])
    assert len(set(sampler.rank(x[10:], x[:0], 12).rows)) == 12
    assert (sampler.predictor() is None) == (not classes)


def test_copies_cost_one_request_at_a_time(trained):
    random = np.random.default_rng(0)
    copies = random.normal(scale=0.005, size=(200, 4)).astype(np.float32)
    assert len(trained.rank(copies, copies[:0], 50).rows) == 1
    assert len(trained.rank(copies[1:], copies[:1], 50).rows) == 0


@pytest.mark.parametrize(("answers", "asked"), [([0, 0], 1), ([0, 0, 0], 0), ([0, 0, 0, 1], 1), ([0, 1] * 13, 0)])
def test_copies_are_asked_about_until_their_labels_settle_them(answers, asked):
    (x, y), copies = blobs(40), np.random.default_rng(0).normal(scale=0.005, size=(100, 4)).astype(np.float32)
    sampler = fitted(np.r_[x, copies[: len(answers)]], np.r_[y, answers], members=["plain"])
    assert len(sampler.rank(copies[50:], copies[:0], 50).rows) == asked


def test_ranking_has_no_side_effects_and_respects_the_scorers_bound(trained):
    x, before = blobs(60, seed=2, classes=3)[0], stored(trained.arrays())
    rows, ratios = trained.rank(x, x[:0], 10)
    np.testing.assert_equal(stored(trained.arrays()), before)
    assert (trained.predictor().score(x).ratio_bound[rows] <= ratios).all()


def test_it_leaves_the_global_generators_alone():
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()
    fitted(*blobs(30), members=["graph", "trained", "frozen-finite"])
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert (np.random.get_state()[1] == numpy_state).all()


@pytest.mark.parametrize(
    "options", [{}, {"members": ["trained"], "capacity": 50}, {"members": ["frozen-finite"], "river": BAYES}]
)
def test_a_restored_sampler_decides_as_an_unbroken_one(options):
    x, y = blobs(700, classes=3)
    unbroken = fitted(x[:60], y[:60], unlabelled=x[:150], **options)
    teach(unbroken, x[60:70], y[60:70], 60)
    held, restored = unbroken.held(), make_sampler(ModelOptions(**options), 0)
    restored.restore(stored(unbroken.arrays()), number_columns(4), x[:150], Labelled(held, x[held], y[held]))
    assert drive(restored, x[300:], y[300:], 70) == drive(unbroken, x[300:], y[300:], 70)
    np.testing.assert_allclose(
        restored.predictor().score(x).probabilities, unbroken.predictor().score(x).probabilities, atol=1e-4
    )


def test_a_restart_leaves_no_trace_of_earlier_labels():
    x, y = blobs(40)
    used = fitted(*blobs(70, seed=5, classes=3))
    used.restart(number_columns(4), x, labelled(x, y))
    np.testing.assert_equal(stored(used.arrays()), stored(fitted(x, y).arrays()))


def test_a_predictor_is_not_changed_by_later_labels():
    x, y = blobs(100)
    sampler = fitted(x[:50], y[:50], members=["trained"], river=BAYES)
    predictor = sampler.predictor()
    before = predictor.score(x).probabilities
    teach(sampler, x[50:55], 1 - y[50:55], 50)
    np.testing.assert_array_equal(predictor.score(x).probabilities, before)


def test_memory_stays_bounded_and_keeps_a_rare_class():
    x, y = blobs(6000)
    x[:4], y[:4] = x[:4] / 4 + [0, 6, 0, 0], 2
    sampler = fitted(x, y, unlabelled=x[:200], members=["plain"], capacity=100)
    assert len(sampler.held()) <= 51 * 100
    assert len(sampler.pool.uncertainty().posterior) <= 100
    assert error(sampler, *blobs(500, seed=1)) < 0.06
    assert error(sampler, x[:4], y[:4]) == 0


def test_confidence_is_calibrated_on_events_that_were_not_chosen():
    x, y = blobs(6000, spread=1.0)
    sampler = fitted(x[:20], y[:20], unlabelled=x[:300], members=["smooth", "scaled"])
    drive(sampler, x[:3000], y[:3000], 20, batch=60, picks=4)
    confidence = sampler.predictor().score(x[3000:]).probabilities.max(axis=1).mean()
    assert confidence == pytest.approx(1 - error(sampler, x[3000:], y[3000:]), abs=0.06)


def test_a_river_member_is_weighed_and_needs_the_same_settings_to_load():
    options = {"members": ["plain"], "river": BAYES}
    sampler, x = fitted(*blobs(60), **options), blobs(50, seed=1)[0]
    assert sampler.status().weights["river-bayes"] > 0.2
    arrays = stored(sampler.predictor().arrays())
    received = load_predictor(arrays, ModelOptions(**options))
    np.testing.assert_allclose(received.score(x).probabilities, sampler.predictor().score(x).probabilities, atol=1e-6)
    with pytest.raises(ValueError, match="bayes"):
        load_predictor(arrays, ModelOptions())


@pytest.mark.parametrize("classifier", ["linear_model.LogisticRegression", "linear_model.PAClassifier"])
def test_a_binary_river_member_survives_a_third_class(classifier):
    sampler = fitted(*blobs(60, classes=3), members=["plain"], river={"binary": {"classifier": classifier}})
    assert error(sampler, *blobs(300, seed=1, classes=3)) < 0.2


@pytest.mark.parametrize(
    "table",
    [
        {"classifier": "tree.Nothing"},
        {"classifier": "stats.Mean"},
        {"classifier": "naive_bayes.GaussianNB", "arguments": {"depth": 3}},
    ],
)
def test_a_wrong_river_member_is_refused_at_once(table):
    with pytest.raises(ValueError, match="cannot use river's"):
        make_sampler(ModelOptions(river={"mine": table}), 0)


def test_a_damaged_predictor_is_refused(trained):
    arrays = trained.predictor().arrays()
    name = next(name for name in arrays if name.endswith("coefficients"))
    without = {key: value for key, value in arrays.items() if key != name}
    for damaged in (arrays | {name: arrays[name] * np.nan}, without, arrays | {"sharpness": np.array([-1.0])}, {}):
        with pytest.raises(ValueError, match=r"finite|fit together|positive|lack"):
            load_predictor(damaged, ModelOptions())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 70), st.integers(1, 6), st.sampled_from([0, 1e-6, 1, 60])
)
def test_odd_data_gives_sound_probabilities_and_rankings(seed, columns, count, classes, size):
    random = np.random.default_rng(seed)
    x = (size * random.integers(-1, 2, size=(count + 20, columns))).astype(np.float32)
    y = np.unique(random.integers(classes, size=count), return_inverse=True)[1]
    sampler = fitted(x[:count], y, unlabelled=x[: random.integers(count)])
    probabilities = sampler.predictor().score(x).probabilities
    assert probabilities.shape == (len(x), y.max() + 1)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1 if y.max() else (count + 1) / (count + 2), atol=1e-5)
    rows, ratios = sampler.rank(x + 1, x[-2:], 5)
    assert len(set(rows)) == len(rows) <= 5
    assert np.isfinite(ratios).all()
