"""The compose file and the manifests are validated here, not run."""

import tomllib
from importlib.resources import files
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from check_jsonschema.builtin_schemas import get_builtin_schema
from jsonschema import validate

from labelsieve.service.settings import load_settings

DEPLOY = Path(str(files("labelsieve.ops"))).resolve() / "deploy"
KUBERNETES = DEPLOY / "kubernetes"


def load(path):
    return yaml.safe_load(path.read_text())


def settings_under(monkeypatch, variables, config=None):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return load_settings(config)


def test_compose_fits_its_schema_and_publishes_on_loopback_only():
    compose = load(DEPLOY / "compose.yaml")
    validate(compose, get_builtin_schema("vendor.compose-spec"))
    ports = [port for service in compose["services"].values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_the_parts_of_the_compose_stack_find_each_other(monkeypatch):
    services = load(DEPLOY / "compose.yaml")["services"]
    mounts = [volume.split(":") for each in services.values() for volume in each.get("volumes", [])]
    assert [source for source, *_ in mounts if source.startswith(".") and not (DEPLOY / source).exists()] == []
    assert (DEPLOY / services["labelsieve"]["build"] / "Dockerfile").is_file()
    settings = settings_under(monkeypatch, services["labelsieve"]["environment"])
    assert f"//{settings.kafka.bootstrap_servers}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    (job,) = load(DEPLOY / "prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"][0]["targets"] == [f"labelsieve:{settings.http.port}"]
    dashboard = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert dashboard in [target for _, target, *_ in mounts]
    assert load(DEPLOY / "grafana/provider.yml")["providers"][0]["options"]["path"] == dashboard.rpartition("/")[0]


@pytest.mark.parametrize("name", load(KUBERNETES / "kustomization.yaml")["resources"])
def test_a_manifest_fits_its_schema_and_a_misspelt_one_does_not(name):
    manifest, version = load(KUBERNETES / name), kubernetes_validate.utils.latest_version()
    kubernetes_validate.validate(manifest, version, strict=True)
    manifest["spec"]["selecter"] = manifest["spec"]["selector"]
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest, version, strict=True)


def test_the_pod_has_valid_settings_and_its_password_is_a_secret(monkeypatch):
    (container,) = load(KUBERNETES / "deployment.yaml")["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each["valueFrom"]["secretKeyRef"]["key"] for each in container["env"]}
    settings = settings_under(monkeypatch, variables, KUBERNETES / "labelsieve.toml")
    assert settings.kafka.sasl_password.get_secret_value() == "password"
    assert "sasl_password" not in tomllib.loads((KUBERNETES / "labelsieve.toml").read_text())["kafka"]
    assert [port["containerPort"] for port in container["ports"]] == [settings.http.port]
