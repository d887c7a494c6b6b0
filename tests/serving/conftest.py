import itertools

import pytest


@pytest.fixture(scope="package", params=["local", pytest.param("fleet", marks=pytest.mark.fleet)])
def server(request, start_server):
    """Shared, so each test keeps to streams of its own."""
    if request.param == "fleet":
        started = start_server("--fleet", **request.getfixturevalue("new_fleet")(), retrievers=2)
    else:
        started = start_server()
    with started as server:
        yield server
        server.stop()
    assert "call failed" not in server.log.read_text()
    assert "keeper interrupted" not in server.log.read_text()
    assert server.process.exitcode == 0


@pytest.fixture
def admin(server):
    return server.client


_NUMBERS = itertools.count()


@pytest.fixture
def name():
    """For a stream or a token, unlike any other test's."""
    return f"n{next(_NUMBERS)}"
