"""What the tests share: the daemon that scripts/check-airflow has started, and the manual."""

import os
import re
import socket
import subprocess
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psycopg

CHECKOUT = Path(__file__).parents[2]
T = TypeVar("T")


def until(what: str, look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + 180
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)
    return found


def examples(language: str) -> list[str]:
    page = (CHECKOUT / "docs/airflow.md").read_text()
    return re.findall(f"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Daemon:
    """The demo's daemon, as its admin sees it."""

    def __init__(self) -> None:
        self.url = os.environ["SILTLINE_URL"]
        create = ["siltline", "token", "create", "tests", "--role", "admin"]
        self.token = subprocess.check_output(create, text=True).strip()
        headers = {"Authorization": f"Bearer {self.token}"}
        self.api = httpx.Client(base_url=f"{self.url}/v1", headers=headers, timeout=60)
        self.warehouse = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)

    def job(self, name: str, query: str, **fields: Any) -> None:
        source = {"connection": "warehouse", "query": query}
        target = {"table": name.replace("-", "_"), "strategy": "replace"}
        job = {"source": source, "target": target, **fields}
        self.api.put(f"jobs/{name}", json=job).raise_for_status()

    def gated(self, name: str, value: str = "1") -> None:
        """Makes the job `NAME-gated`, whose runs wait until `release(name)`."""
        gate = zlib.crc32(name.encode())
        self.warehouse.execute("select pg_advisory_lock(%s)", [gate])
        self.job(f"{name}-gated", f"select {value} as n from pg_advisory_xact_lock_shared({gate})")

    def release(self, name: str) -> None:
        self.warehouse.execute("select pg_advisory_unlock(%s)", [zlib.crc32(name.encode())])

    def batches(self, name: str) -> list[Any]:
        """Those that have a job `NAME-…`, oldest first."""
        found = self.api.get("batches?limit=1000").raise_for_status().json()["items"]
        return [it for it in found[::-1] if it["runs"][0]["job"].startswith(f"{name}-")]

    def statuses(self, name: str) -> list[str]:
        return [batch["status"] for batch in self.batches(name)]

    def await_statuses(self, name: str, *statuses: str) -> None:
        until(f"{name} to have {statuses}", lambda: self.statuses(name) == list(statuses))
