import numpy as np
import pytest
import torch
from scipy.stats import norm

from labelsieve.learners.balanced import balancing_offsets, boundary_ranks
from labelsieve.learners.interface import Columns, Labelled
from labelsieve.learners.isolation import Isolation
from labelsieve.learners.memory import Labels
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.resemblance import Resemblance
from labelsieve.learners.strategies import load_predictor, make_sampler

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
    material = COLUMNS, events(sample, 0)[0], Labelled(np.arange(labels), *events(labels, 1, (0.85, 0.15)))
    sampler.restart(*material)
    return sampler, options, material


def test_thresholds_are_the_bayes_rule_for_balanced_accuracy():
    random = np.random.default_rng(0)
    x = random.standard_normal(200_000) + 3 * (random.random(200_000) < 0.05)
    log_odds = norm.logpdf(x, 3) - norm.logpdf(x) + np.log(0.05 / 0.95)
    scores = np.column_stack([np.zeros_like(x), log_odds / 6])
    flagged = (scores + balancing_offsets(scores, 6.0)).argmax(axis=1) == 1
    assert x[flagged].min() == pytest.approx(1.5, abs=0.02)


def test_an_offset_gives_a_rare_class_at_most_a_tenth_of_the_events():
    lead = np.random.default_rng(0).normal(-0.5, 0.02, 2000)
    scores = np.column_stack([-lead, lead])
    assert (scores + balancing_offsets(scores, 5.0)).argmax(axis=1).mean() == pytest.approx(0.1, abs=0.002)


def test_a_rare_class_far_from_its_boundary_still_gets_the_best_ranks():
    random = np.random.default_rng(0)
    scores = np.column_stack([random.normal(0, 0.3, (3000, 2)), random.normal(-1, 0.1, 3000)])
    rare_lead = scores[:, 2] - scores[:, :2].max(axis=1)
    best = boundary_ranks(scores, scores, np.array([100.0, 100, 3])).argsort()[:30]
    assert np.isin(best, rare_lead.argsort()[-30:]).mean() > 0.6


def test_the_search_prefers_a_stray_event_beside_a_tight_cluster_to_the_fringe_of_a_wide_one():
    random = np.random.default_rng(0)
    sample = torch.tensor(np.concatenate([random.normal(0, 0.05, (200, 2)), random.normal(10, 2, (200, 2))]))
    candidates = torch.tensor([[10.0, 14.5], [0.9, 0.0], [0.9, 0.01], [0.0, 0.0]], dtype=torch.float64)
    first, second = Isolation((), sample).pick(candidates, sample[:0], [False, False], random)
    assert first in (1, 2)
    assert second == 0
    assert Isolation((), sample).pick(candidates, candidates[1:2], [False], random).tolist() == [0]


def test_resemblance_follows_the_ratio_of_two_densities():
    sample, rare, others = (torch.tensor(events(count, count)[0]) / 4 for count in (100, 5, 30))
    scores = torch.tensor([0.5, -0.5]) + 0.1 * sample[:, :2]
    labels = Labels(torch.arange(5), rare, torch.ones(5, dtype=torch.int64))
    added = Resemblance.fit((), sample, scores, labels)[0](others).numpy()

    def density(rows):
        a, b = (np.pad(each.double(), ((0, 0), (0, 1)), constant_values=1) for each in (others, rows))
        return np.exp(20 * (a @ b.T) / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))).sum(axis=1)

    assert np.corrcoef(added[:, 1], np.log(density(rare) / density(sample)))[0, 1] > 0.9999
    assert not added[:, 0].any()
    assert Resemblance.fit((), sample, sample[:, 2:4], labels) is None


@pytest.mark.parametrize(("model", "targeted"), RULES)
def test_ranking_has_no_side_effects_and_survives_a_restore(model, targeted):
    sampler, options, material = started(model, targeted)
    candidates, pending = events(80, 2)[0], events(5, 3)[0]
    rows, ratios = sampler.rank(candidates, pending, 12)
    assert len(set(rows.tolist())) == len(ratios) == 12
    assert np.isfinite(ratios).all()
    restored, *_ = started(model, targeted, labels=0)
    restored.restore(sampler.arrays(), *material)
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


@pytest.mark.parametrize("name", ["offsets", "bands", "resemblance/points"])
def test_a_model_that_is_not_finite_is_refused(name):
    sampler, options, _ = started({"goal": "balanced"}, False)
    arrays = sampler.predictor().arrays()
    with pytest.raises(ValueError, match="not sound"):
        load_predictor(arrays | {f"directed/{name}": arrays[f"directed/{name}"] * np.nan}, options)
