import numpy as np
import pytest

from labelsieve import Sieve
from labelsieve.service.quizzes.opinions import Opinions
from labelsieve.service.serving.fitted import Fitted

EVENTS = [{"size": row * 37 % 100, "age": row % 7} for row in range(60)]


def fitted_with(threshold):
    sieve = Sieve(model={"strategy": "frozen"})
    sieve.teach(EVENTS, ["large" if event["size"] > threshold else "small" for event in EVENTS])
    return sieve.model()._fitted


@pytest.fixture
def scored_rows(monkeypatch):
    counts, predict = [], Fitted.predict_encoded
    monkeypatch.setattr(Fitted, "predict_encoded", lambda self, x: counts.append(len(x)) or predict(self, x))
    return counts


def test_each_event_is_scored_once_by_each_model_and_gets_that_models_prediction(scored_rows):
    first, second, opinions = fitted_with(30), fitted_with(70), Opinions()
    calls = [(first, range(20), 20), (first, range(10, 40), 20), (first, [39, 3, 3], 0), (second, range(60), 60)]
    for fitted, keys, scored in calls:
        x = fitted.encoding.encode([EVENTS[key] for key in keys])
        wanted = fitted.predict_encoded(x)
        scored_rows.clear()
        found = opinions.of(fitted, list(keys), lambda x=x: x)
        assert sum(scored_rows) == scored
        assert found.values == wanted.values
        assert found.outputs == pytest.approx(wanted.outputs, abs=1e-3)
        assert np.allclose(found.quiz_mass, wanted.quiz_mass, atol=1e-2)
