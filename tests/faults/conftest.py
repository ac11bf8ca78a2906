from contextlib import closing

import pytest

from tests.faults.proxy import Proxy
from tests.faults.rig import Rig


@pytest.fixture
def rig(local_broker, client, name, tmp_path):
    """A rig whose daemons reach the broker through the proxy."""
    with (
        closing(Proxy(local_broker.proxy_port, local_broker.behind_proxy)) as proxy,
        Rig(name, tmp_path, client, local_broker.address, proxy.address) as rig,
    ):
        rig.broker, rig.proxy = local_broker, proxy
        yield rig
