"""What an Airflow connection says of a daemon."""

import httpx
from airflow.sdk import Connection


def url_and_token(connection: Connection) -> tuple[str, str | None]:
    """Reads the fields as Airflow's HTTP connections use them, with the token as the password."""
    host = connection.host
    if not host:
        raise ValueError(f"the connection `{connection.conn_id}` has no host")
    if "://" not in host:
        is_secure = "https" in (connection.conn_type, connection.schema)
        host = f"{'https' if is_secure else 'http'}://{host}"
    url = httpx.URL(host)
    if connection.port:
        url = url.copy_with(port=connection.port)
    header = connection.extra_dejson.get("Authorization", "")
    return str(url), connection.password or header.removeprefix("Bearer ") or None
