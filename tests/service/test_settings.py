import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from labelsieve.service.settings import Rate, Settings, load_settings
from labelsieve.streams.errors import UserError


@pytest.mark.parametrize(
    ("text", "rate"),
    [("3%", Rate(0.03)), (" 0.001 % ", Rate(1e-5)), ("8640/day", Rate(0, 0.1)), ("360 / Hour", Rate(0, 0.1))],
)
def test_budgets_parse(text, rate):
    assert Rate.parse(text) == rate


def test_the_defaults_cannot_run_up_a_bill_or_listen_widely():
    settings = load_settings()
    assert (settings.budget, settings.advance, settings.http.host) == ("1000/day", 20, "127.0.0.1")


def test_the_environment_overrides_the_file_key_by_key(tmp_path, monkeypatch):
    file = tmp_path / "labelsieve.toml"
    file.write_text('budget = "1%"\nname = "shop"\n[http]\nport = 1\nhost = "::1"\n', encoding="utf-8-sig")
    monkeypatch.setenv("LABELSIEVE_HTTP__PORT", "2")
    monkeypatch.setenv("LABELSIEVE_TOPICS__EVENTS", "orders")
    monkeypatch.setenv("LABELSIEVE_LABELS__CLASSES", '["a", "b"]')
    settings = load_settings(file, seed=3)
    assert (settings.budget, settings.http.port, settings.http.host, settings.seed) == ("1%", 2, "::1", 3)
    assert (settings.topic("events"), settings.topic("labels")) == ("orders", "shop.labels")
    assert settings.labels.classes == ("a", "b")


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("BUDGET", "0.03", "budget: write a share such as 3%"),
        ("BUDGET", "300%", "more than 100%"),
        ("BUGDET", "3%", "LABELSIEVE_BUGDET: unknown setting"),
        ("KAFKA__PASWORD", "hunter2", "kafka.pasword: unknown setting"),
        ("HTTP__PORT", "hunter2", "http.port"),
        ("LABELS__CLASSES", "a,b", "labels"),
        ("TOPICS__EVENTS", "labelsieve.labels", "both named labelsieve.labels"),
    ],
)
def test_a_wrong_variable_is_named_and_its_value_is_not(monkeypatch, variable, value, message):
    monkeypatch.setenv(f"LABELSIEVE_{variable}", value)
    with pytest.raises(UserError, match=message) as caught:
        load_settings()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("text", "message"), [("budgit = 1", "budgit: unknown setting"), ("budget = ", "cannot read")])
def test_a_wrong_file_gives_one_message(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_settings(tmp_path / "bad.toml")


def test_the_variables_of_a_kubernetes_service_are_passed_over(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    for variable in ("PORT", "SERVICE_HOST", "PORT_9464_TCP_ADDR", "METRICS_PORT", "METRICS_SERVICE_PORT_HTTP"):
        monkeypatch.setenv(f"LABELSIEVE_{variable}", "tcp://127.0.0.1:9464")
    assert load_settings().http.port == 9464


def keys_of(table, prefix=""):
    for name, value in table:
        yield from keys_of(value, f"{prefix}{name}.") if isinstance(value, BaseModel) else [prefix + name]


def test_the_manual_names_every_setting_and_no_other():
    documented = set()
    for line in (Path(__file__).parents[2] / "docs/reference/settings.md").read_text().splitlines():
        if line.startswith("| `"):
            # `http.host`, `.port` names two keys of one table.
            first, *others = re.findall(r"`(.+?)`", line.split("|")[1])
            documented |= {first, *(first.rpartition(".")[0] + other for other in others)}
    assert documented == set(keys_of(Settings()))
