import itertools
from contextlib import ExitStack, contextmanager

import pytest

from wat_services.bench.server import running_server


@pytest.fixture(scope="package")
def start_server(tiny_settings, tmp_path_factory):
    """Starts `wat serve` with tiny models. Keywords are settings."""

    @contextmanager
    def start(*arguments, data_dir=None, **settings):
        with ExitStack() as stack:
            with pytest.MonkeyPatch.context() as patch:
                for name, value in {**tiny_settings, "time_zone": "Europe/Oslo", **settings}.items():
                    patch.setenv(f"WAT_{name.upper()}", str(value))
                server = stack.enter_context(running_server(data_dir or tmp_path_factory.mktemp("server"), arguments))
            yield server

    return start


@pytest.fixture(scope="package")
def server(start_server):
    """Shared, so each test keeps to streams of its own."""
    with start_server() as server:
        yield server
    assert "call failed" not in server.log.read_text()


@pytest.fixture
def admin(server):
    return server.client


_NUMBERS = itertools.count()


@pytest.fixture
def name():
    """For a stream or a token, unlike any other test's."""
    return f"n{next(_NUMBERS)}"
