import numpy as np
import pytest
import torch
from scipy.stats import norm

from labelsieve.learners.directed.background import Background, fit_resemblance
from labelsieve.learners.directed.balanced_thresholds import balancing_offsets, boundary_ranks
from labelsieve.learners.directed.search import fit_isolation, pick_isolated
from labelsieve.learners.factory import make_sampler
from labelsieve.learners.interface import Columns, Labelled
from labelsieve.learners.kernels.ntk import chords, quick_ntk
from labelsieve.learners.loading import load_predictor
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.options import ModelOptions

WIDTH = 6
COLUMNS = Columns(np.array(["number"] * WIDTH), np.arange(WIDTH), np.zeros(WIDTH), np.ones(WIDTH))
RULES = [
    ({"goal": "balanced"}, False),
    ({"goal": "balanced"}, True),
    ({"strategy": "galaxy"}, False),
    ({"strategy": "margin", "goal": "balanced"}, False),
    ({"strategy": "ntk"}, True),
    ({"strategy": "itl"}, True),
    ({"strategy": "vtl"}, False),
    ({"strategy": "ctl"}, True),
]


def events(count, seed, shares=(0.96, 0.04)):
    random = np.random.default_rng(seed)
    classes = random.choice(len(shares), count, p=shares)
    return (random.standard_normal((count, WIDTH)) + 4 * np.eye(WIDTH)[classes]).astype(np.float32), classes


def started(model, targeted, labels=60, sample=300):
    options = ModelOptions(members=["plain"], **model)
    sampler = make_sampler(options, 0, targeted)
    sampler.aim(events(40 if targeted else 0, 9, (0, 1))[0])
    data = COLUMNS, events(sample, 0)[0], Labelled(np.arange(labels), *events(labels, 1, (0.85, 0.15)))
    sampler.restart(*data)
    return sampler, options, data


def test_thresholds_are_the_bayes_rule_for_balanced_accuracy():
    random = np.random.default_rng(0)
    x = random.standard_normal(200_000) + 3 * (random.random(200_000) < 0.05)
    log_odds = norm.logpdf(x, 3) - norm.logpdf(x) + np.log(0.05 / 0.95)
    scores = np.column_stack([np.zeros_like(x), log_odds / 6])
    flagged = (scores + balancing_offsets(scores, 6.0, np.array([0.95, 0.05]))).argmax(axis=1) == 1
    assert x[flagged].min() == pytest.approx(1.5, abs=0.02)


def test_an_offset_gives_a_rare_class_at_most_a_tenth_of_the_events():
    lead = np.random.default_rng(0).normal(-0.5, 0.02, 2000)
    scores = np.column_stack([-lead, lead])
    assert (scores + balancing_offsets(scores, 5.0, np.array([1.0, 0.0]))).argmax(axis=1).mean() == pytest.approx(
        0.1, abs=0.002
    )


def test_a_rare_class_far_from_its_boundary_still_gets_the_best_ranks():
    random = np.random.default_rng(0)
    scores = np.column_stack([random.normal(0, 0.3, (3000, 2)), random.normal(-1, 0.1, 3000)])
    rare_lead = scores[:, 2] - scores[:, :2].max(axis=1)
    best = boundary_ranks(scores, scores, np.array([100.0, 100, 3])).argsort()[:30]
    assert np.isin(best, rare_lead.argsort()[-30:]).mean() > 0.6


def test_the_search_asks_once_about_a_stray_group_and_can_ask_in_a_crowd():
    random = np.random.default_rng(0)
    centres = torch.tensor([[1.0, 0, 0], [-1, 0, 0]])
    sample = centres.repeat(100, 1) + torch.tensor(random.normal(0, 0.1, (200, 3))).float()
    candidates = torch.cat([centres, torch.tensor([[0, 1, 0], [0, 1, 0.01], [1, 0, 0.5]])])
    isolation = fit_isolation((), sample)
    first, second = pick_isolated(isolation, candidates, sample[:0], [False, False])
    assert (first in (2, 3), second) == (True, 4)
    assert pick_isolated(isolation, candidates, candidates[2:3], [False]).tolist() == [4]
    assert pick_isolated(isolation, candidates, centres[:1], [True]).tolist() == [1]


def test_an_event_is_not_its_own_neighbour():
    sample = torch.tensor(events(2000, 0)[0])
    isolation = fit_isolation((), sample)
    inside, outside = (float(isolation(isolation.embed(rows)).mean()) for rows in (sample[500:], sample[:500]))
    assert inside == pytest.approx(outside, rel=0.04)


def test_resemblance_is_one_ridge_regression_on_the_sample_and_the_labels(monkeypatch):
    monkeypatch.setattr("labelsieve.learners.directed.background._ISOLATION_GAIN", 0.0)
    references, scored, (x, classes) = events(100, 0)[0], events(30, 1)[0], events(20, 2, (0.5, 0.5))
    isolation = fit_isolation((), torch.tensor(references))
    background, scores = Background(isolation, torch.tensor(scored)), torch.tensor([[0.5, -0.5]]).repeat(30, 1)
    labels = Labels(torch.arange(20), torch.tensor(x), torch.tensor(classes), torch.ones(20))
    fit_resemblance(background, scores, labels.take(slice(10)), 0.0)
    resemblance, views = fit_resemblance(background, scores, labels, 0.0)
    torch.testing.assert_close(resemblance(isolation, torch.tensor(scored), scores)[0], views)

    points, asked = (isolation.embed(torch.tensor(rows).double()) for rows in (np.vstack([references, x]), scored))
    members = torch.tensor(np.append(np.zeros(100), classes))
    for mixed, common_ridge in zip(views, (1.5, 0.1), strict=True):
        kernel = quick_ntk(chords(points, points))
        gram = kernel + torch.tensor(np.append(np.ones(100), np.where(classes, 0.1, common_ridge))).diag()
        values = members.clone()
        if mixed is views.to_predict:
            values[(kernel @ torch.linalg.solve(gram, members))[:100].argmax()] = 1
            values *= 0.5 + 5 / classes.sum()
        expected = quick_ntk(chords(asked, points)) @ torch.linalg.solve(gram, values)
        np.testing.assert_allclose(mixed[:, 1], -0.5 + 2 * resemblance.say[1] * expected, atol=0.005)
        assert (mixed[:, 0] == 0.5).all()
    assert fit_resemblance(background, torch.eye(2).repeat(15, 1), labels, 0.0) is None
    assert fit_resemblance(background, scores, labels, 1.0)[0].say[1] < 0.6 * resemblance.say[1]


def test_the_first_twenty_requests_teach_both_the_common_class_and_the_rare_one():
    sampler, *_ = started({"goal": "balanced"}, False, labels=0)
    x, classes = events(600, 2)
    rows = sampler.rank(x, x[:0], 20).rows
    sampler.learn(Labelled(np.arange(20), x[rows], classes[rows]))
    assert np.mean(sampler.predictor().score(x).predictions == classes) > 0.85


@pytest.mark.parametrize(("model", "targeted"), RULES)
def test_ranking_has_no_side_effects_and_survives_a_restore(model, targeted):
    sampler, options, data = started(model, targeted)
    candidates, pending = events(80, 2)[0], events(5, 3)[0]
    rows, ratios = sampler.rank(candidates, pending, 12)
    assert len(set(rows.tolist())) == len(ratios) == 12
    assert np.isfinite(ratios).all()
    restored, *_ = started(model, targeted, labels=0)
    restored.restore(sampler.arrays(), *data)
    for each in (sampler, restored):
        assert each.rank(candidates, pending, 12).rows.tolist() == rows.tolist()
    loaded = load_predictor(sampler.predictor().arrays(), options)
    np.testing.assert_equal(tuple(loaded.score(candidates)), tuple(sampler.predictor().score(candidates)))


@pytest.mark.parametrize(("labels", "sample"), [(0, 0), (1, 1), (12, 0)])
@pytest.mark.parametrize(("model", "targeted"), RULES)
def test_it_starts_from_almost_nothing(model, targeted, labels, sample):
    sampler, *_ = started(model, targeted, labels, sample)
    candidates = events(7, 2)[0]
    assert sorted(sampler.rank(candidates, candidates[:0], 9).rows) == list(range(7))
    assert not len(sampler.rank(candidates, candidates[:0], 0).rows)
    assert not labels or np.isfinite(sampler.predictor().score(candidates).ratio_bound).all()


@pytest.mark.parametrize(("model", "targeted"), [rule for rule in RULES if rule[0].get("strategy") != "margin"])
def test_copies_of_each_other_or_of_an_open_request_cost_one_label(model, targeted):
    sampler, *_ = started(model, targeted)
    distinct = events(3, 2, (0, 1))[0]
    rows = sampler.rank(np.repeat(distinct, 10, axis=0), distinct[:1], 20).rows
    assert sorted(rows // 10) == [1, 2]


@pytest.mark.parametrize("strategy", ["ntk", "itl", "vtl", "ctl"])
def test_scorers_pass_on_and_the_rule_picks_events_like_the_targets(strategy):
    sampler, *_ = started({"strategy": strategy}, targeted=True, labels=10)
    candidates, classes = events(400, 2, (0.9, 0.1))
    assert classes[sampler.predictor().score(candidates).ratio_bound.argsort()[:20]].mean() > 0.8
    assert classes[sampler.rank(candidates, candidates[:0], 5).rows].mean() >= 0.8


def test_balanced_thresholds_change_predictions_and_not_probabilities():
    x = events(500, 2)[0]
    balanced, plain = (
        started(model, False)[0].predictor().score(x) for model in ({"goal": "balanced"}, {"strategy": "margin"})
    )
    np.testing.assert_array_equal(balanced.probabilities, plain.probabilities)
    assert balanced.predictions.sum() > plain.probabilities.argmax(axis=1).sum()


@pytest.mark.parametrize("name", ["offsets", "bands", "resemblance/weights", "isolation/references"])
def test_a_model_that_is_not_finite_is_refused(name):
    sampler, options, _ = started({"goal": "balanced"}, False)
    arrays = sampler.predictor().arrays()
    with pytest.raises(ValueError, match="not finite"):
        load_predictor(arrays | {f"directed/{name}": arrays[f"directed/{name}"] * np.nan}, options)
