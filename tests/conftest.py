"""Fixtures for tests on a real Kafka broker."""

import os
import uuid
from contextlib import ExitStack, closing

import pytest
import structlog
from playwright.sync_api import expect

from tests.brokers import CLIENTS, LocalBroker
from tests.ops.browser import browser_page
from tools.broker.broker import HOST, BrokerError


def pytest_addoption(parser):
    parser.addoption("--all-faults", action="store_true", help="also run the long fault scenarios")


def pytest_configure(config):
    # As the command line does: threads only slow these small matrices. It must come before torch and numpy load.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    config.addinivalue_line("markers", "long: a fault scenario that runs only with --all-faults")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # These mostly wait, so they share one worker and its broker while the other worker computes.
    for item in items:
        if "kafka" in item.name or {"bootstrap_servers", "local_broker", "broker"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("kafka"))
    if not config.getoption("--all-faults"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    """They could point a test at somebody's real broker or data."""
    for variable in [name for name in os.environ if name.startswith("LABELSIEVE_")]:
        monkeypatch.delenv(variable)


@pytest.fixture(autouse=True)
def _unconfigured_logging():
    """A command configures structlog for the whole process."""
    yield
    structlog.reset_defaults()


@pytest.fixture(scope="session")
def local_broker(tmp_path_factory):
    """A broker of our own, which tests may kill, freeze or log in to."""
    with ExitStack() as stack:
        try:
            broker = stack.enter_context(LocalBroker(tmp_path_factory.mktemp("kafka")))
        except BrokerError as error:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"No Kafka to test against. {error} Docker or TEST_KAFKA_BOOTSTRAP_SERVERS serves most tests too.")
        yield broker


@pytest.fixture(scope="session")
def bootstrap_servers(request):
    """TEST_KAFKA_BOOTSTRAP_SERVERS, else a container where a Docker engine answers, else the local broker."""
    if given := os.environ.get("TEST_KAFKA_BOOTSTRAP_SERVERS"):
        yield given
    elif _docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        container.ports = {str(container.port): (HOST, None)}  # By default it listens on every interface.
        with container:
            yield container.get_bootstrap_server()
    else:
        yield request.getfixturevalue("local_broker").address


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with browser_page() as page:
        yield page.context.browser


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def name():
    """A prefix for topics and groups that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"


def _docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as engine:
            return engine.ping()
    except docker.errors.DockerException, OSError:
        return False
