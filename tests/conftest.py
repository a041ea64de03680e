import pytest

from tests.support import ModelServer


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running
