"""Fixtures that start servers, and end them when the test does."""

import pytest
from server import Server


@pytest.fixture
def start(tmp_path):
    """Starts a server. All that one test starts use the same data folder."""
    started = []

    def start():
        started.append(Server(tmp_path / "data"))
        return started[-1]

    yield start
    for server in started:
        server.kill()


@pytest.fixture
def server(start):
    """A server with the empty dataset `d`."""
    server = start()
    server.client.create_dataset("d")
    return server
