import numpy as np
import pytest

from labelsieve.streams.encoding.scaling import Standardiser, fit_scales


def fitted(sample, labelled=None):
    scales = fit_scales(sample, sample[:0] if labelled is None else labelled)
    return np.array([scale.centre for scale in scales]), np.array([scale.scale for scale in scales]), scales


def ordinary_columns(rows=2000):
    random = np.random.default_rng(0)
    return np.column_stack(
        [
            random.normal(5, 2, rows),
            random.lognormal(0, 1.2, rows),
            random.exponential(5000, rows) * (random.random(rows) < 0.08),
            random.integers(0, 256, rows) * (random.random(rows) < 0.01),
            random.random(rows) < 0.5,
            random.normal(1e-90, 1e-91, rows),
            random.normal(1e90, 1e80, rows),
        ]
    )


def test_ordinary_columns_get_their_mean_and_deviation_and_keep_their_tails():
    sample = ordinary_columns()
    centres, spreads, scales = fitted(sample)
    assert (np.abs(centres - sample.mean(axis=0)) < 0.01 * spreads).all()
    assert spreads / sample.std(axis=0) == pytest.approx(1, rel=0.02)
    assert (np.abs(centres + spreads * Standardiser(scales)(sample) - sample) < 1e-4 * spreads).all()


@pytest.mark.parametrize("absurd", [1e200, -1e120, np.inf, np.nan])
@pytest.mark.parametrize("every", [1000, 20])
def test_absurd_values_move_no_scale_and_count_as_missing(absurd, every):
    sample = ordinary_columns()
    _, clean, _ = fitted(np.delete(sample, np.s_[::every], axis=0))
    sample[::every] = absurd
    _, spreads, scales = fitted(sample)
    assert spreads / clean == pytest.approx(1, rel=0.1)
    assert not Standardiser(scales)(sample[:1]).any()


def test_a_repeated_sentinel_moves_no_scale_and_stays_visible():
    sample = np.random.default_rng(0).normal(40, 10, (2000, 1))
    sample[::10] = 999_999
    _, spreads, scales = fitted(sample)
    assert spreads == pytest.approx([10], rel=0.1)
    assert 5 < Standardiser(scales)(sample[:1]).item() < 20


@pytest.mark.parametrize("jitter", [0, 1e-6, 1e-2])
@pytest.mark.parametrize(("copies", "labels"), [(1200, 0), (1900, 0), (2000, 100)])
def test_a_flood_of_near_copies_does_not_shrink_the_scales(jitter, copies, labels):
    random = np.random.default_rng(0)
    sample, labelled = random.normal(3, 1, (2000, 8)), random.normal(3, 1, (labels, 8))
    sample[:copies] = sample[0] + jitter * random.normal(size=(copies, 8))
    centres, spreads, _ = fitted(sample, labelled)
    assert spreads == pytest.approx(1, rel=0.25)
    assert centres == pytest.approx(3, abs=0.4)


def test_a_second_regime_is_not_taken_for_the_rest_of_a_flood():
    sample = np.random.default_rng(0).normal(size=(2000, 8))
    sample[-600:] += 50
    assert fitted(sample)[1] == pytest.approx(sample.std(axis=0), rel=0.01)


def test_a_constant_column_shows_a_departure_without_blowing_it_up():
    standardise = Standardiser(fitted(np.zeros((100, 1)))[2])
    assert standardise(np.array([[0.0], [1.0], [255.0]])).ravel().tolist() == [0, 1, 3]
