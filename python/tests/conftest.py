import signal
from collections.abc import Iterator

import pytest

from support import Daemon

# Fixtures are torn down after an interrupt, so Airflow does not outlive a stopped test run.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def daemon() -> Iterator[Daemon]:
    daemon = Daemon()
    with daemon.api, daemon.warehouse:
        yield daemon
