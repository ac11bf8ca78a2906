import numpy as np
import pytest

from tests.learners.paper.helpers import reference_kernel, reference_points

rates = pytest.importorskip("benchmarks.learners.paper_rates", reason="needs the benchmarks extra")


@pytest.mark.parametrize("exponent", rates.NOISE_EXPONENTS)
def test_the_synthetic_streams_meet_the_theorems_conditions(exponent):
    stream, h = rates.low_noise_stream(50_000, exponent, seed=0)
    for gap in (0.05, 0.2, 0.45):
        assert (np.abs(h - 0.5) < gap).mean() == pytest.approx(gap**exponent, abs=0.01)
    assert stream.y[h > 0.6].mean() == pytest.approx(h[h > 0.6].mean(), abs=0.01)
    x = np.linspace(stream.x.min(), stream.x.max(), 200, dtype=np.float64)
    points, rewards = reference_points(np.tile(x, 2), [0] * 200 + [1] * 200), np.concatenate([1 - x, 1 + x]) / 2
    assert rewards @ np.linalg.solve(reference_kernel(points, points), rewards) < rates.COMPLEXITY**2


def test_the_regret_of_paper_select_is_sublinear_with_default_settings():
    curves = rates.run_steered("paper-select", exponent=1.0, seed=0, events=4000, percent=3)
    assert curves.regret[-1] < 40
    assert rates.final_slope(curves.events, curves.regret) < 0.7
