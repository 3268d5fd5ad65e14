import sys

import pytest
from servers import PATIENCE, Servers

from redis_guard import Guard, _lock


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run both clients on every topology")


@pytest.fixture(scope="session")
def shared_servers():
    """Gives a topology's servers, emptied. They are started when first wanted."""
    started = {}

    def servers(topology):
        if topology not in started:
            started[topology] = Servers(topology)
        started[topology].reset()
        return started[topology]

    yield servers
    for each in started.values():
        each.stop()


@pytest.fixture(autouse=True)
def no_snapshot_outlives_its_test(monkeypatch):
    monkeypatch.setattr("redis_guard._transactions.Transaction.usual_settle", 0)


@pytest.fixture(autouse=True)
def no_guard_outlives_its_test():
    """Those behind Django's backends and redis-py's locks would go on using the shared servers."""
    yield
    guards = [it for it in _lock._guards.values() if isinstance(it, Guard)]
    _lock._guards.clear()
    if backend := sys.modules.get("redis_guard.django._opening"):
        guards += [guard for guard, _ in backend.shared.values()]
        backend.shared.clear()
    for guard in guards:
        guard.close()


@pytest.fixture
def server(shared_servers):
    return shared_servers("single")


@pytest.fixture
def guard(server):
    with Guard(server.connect(), timeout=PATIENCE) as guard:
        yield guard
