from contextlib import ExitStack

import pytest

from tests.service.web.site import Site


@pytest.fixture
def make_site(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: Site(stack, **{"data_dir": tmp_path, **settings})


@pytest.fixture
def site(make_site):
    return make_site()
