"""Requests to a daemon, sent again while it is out of reach."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
import tenacity

from siltline.errors import Refused, Unavailable

# How long the daemon is asked to hold an answer: less than a proxy's usual read timeout.
HOLD_SECONDS = 25
# The first and last are a proxy's.
_PASSING = (502, 503, 504)

log = logging.getLogger("siltline")


class Http:
    def __init__(self, url: str | None, token: str | None, patience: float) -> None:
        # The environment's token is for the environment's daemon.
        if url is None:
            url = os.environ.get("SILTLINE_URL") or "http://127.0.0.1:7420"
            token = token or os.environ.get("SILTLINE_TOKEN")
        if httpx.URL(url).scheme not in ("http", "https"):
            raise ValueError("the daemon's URL must begin with http:// or https://")
        self._options: dict[str, Any] = {
            "base_url": url.rstrip("/") + "/v1",
            "headers": {"Authorization": f"Bearer {token.strip()}"} if token else {},
            "timeout": httpx.Timeout(10, read=HOLD_SECONDS + 10),
            # Loading the certificates is slow, so it is done once.
            "verify": httpx.create_ssl_context(),
        }
        self._retries: dict[str, Any] = {
            "retry": tenacity.retry_if_exception_type(Unavailable),
            "stop": tenacity.stop_before_delay(patience),
            "wait": tenacity.wait_exponential(multiplier=0.25, max=10),
            "before_sleep": tenacity.before_sleep_log(log, logging.WARNING),
            "reraise": True,
        }

    def send(self, method: str, path: str, **request: Any) -> Any:
        def once() -> Any:
            with _reaching(), httpx.Client(**self._options) as http:
                return _document(http.request(method, path, **request))

        return tenacity.Retrying(**self._retries)(once)

    async def send_async(self, method: str, path: str, **request: Any) -> Any:
        async def once() -> Any:
            with _reaching():
                async with httpx.AsyncClient(**self._options) as http:
                    return _document(await http.request(method, path, **request))

        return await tenacity.AsyncRetrying(**self._retries)(once)


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except httpx.LocalProtocolError:
        # Its message quotes the header.
        raise ValueError("the token or the key has a character that no header takes") from None
    except httpx.TransportError as error:
        raise Unavailable(f"cannot reach the daemon: {error!r}") from error


def _document(response: httpx.Response) -> Any:
    try:
        body = response.json()
    except ValueError:
        body = None
    if response.is_success and isinstance(body, dict):
        return body
    problem = body if isinstance(body, dict) else {}
    status = response.status_code
    message = problem.get("detail") or f"the answer ({status}) is not one of siltline"
    if hint := problem.get("hint"):
        message += f" ({hint})"
    if status in _PASSING:
        raise Unavailable(message)
    raise Refused(message, status, problem.get("code"))
