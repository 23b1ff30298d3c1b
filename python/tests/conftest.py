from collections.abc import Iterator

import pytest

from support import Daemon


@pytest.fixture(scope="session")
def daemon() -> Iterator[Daemon]:
    daemon = Daemon()
    with daemon.api, daemon.warehouse:
        yield daemon
