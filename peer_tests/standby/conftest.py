from contextlib import ExitStack

import pytest
from faults.harness import instance_in
from standby.postgresql import postgresql  # noqa: F401


@pytest.fixture
def url(request):
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def new_instance():
    """Makes one by name. It is not up yet."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(instance_in(name))
