import loopback
import pytest
from replicated import SETTINGS, Replicated


@pytest.fixture
def source(headrace, logical_postgres):
    """An empty database, in a server that all tests share."""
    replicated = Replicated(headrace, logical_postgres)
    yield replicated
    replicated.close()


@pytest.fixture
def own_source(headrace):
    """The same in a server that the test may stop, alter or restore."""
    with loopback.postgres(*SETTINGS) as server:
        yield Replicated(headrace, server)
        headrace.close()
