"""The ways to write an Airflow connection."""

import pytest
from airflow.sdk import Connection

from siltline.airflow.connection import url_and_token


@pytest.mark.parametrize(
    ("fields", "url", "token"),
    [
        ({"host": "loader", "port": 7420, "password": "t"}, "http://loader:7420", "t"),
        ({"host": "loader", "schema": "https"}, "https://loader", None),
        ({"host": "loader", "conn_type": "https"}, "https://loader", None),
        ({"host": "https://proxy/siltline", "port": 8443}, "https://proxy:8443/siltline", None),
        ({"host": "loader", "extra": '{"Authorization": "Bearer t"}'}, "http://loader", "t"),
    ],
)
def test_a_connection_is_read(fields: dict[str, object], url: str, token: str | None) -> None:
    connection = Connection(**{"conn_id": "c", "conn_type": "http", **fields})
    assert url_and_token(connection) == (url, token)


def test_a_connection_needs_a_host() -> None:
    with pytest.raises(ValueError, match="`c` has no host"):
        url_and_token(Connection(conn_id="c", conn_type="http"))
