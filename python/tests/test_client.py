"""The client against a real daemon."""

import asyncio
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import pytest

import siltline
from siltline import AsyncClient, BatchFailed, Client, Refused, Unavailable
from support import Daemon, examples, unused_port


@pytest.fixture
def client(daemon: Daemon) -> Client:
    return Client(daemon.url, daemon.token)


@contextmanager
def second_daemon(port: int) -> Iterator[None]:
    serve = ["siltline", "serve", "--workers", "0", "--listen", f"127.0.0.1:{port}"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().startswith(b"Serving on")
            yield
        finally:
            process.kill()


def test_the_manuals_example(
    daemon: Daemon, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setenv("SILTLINE_TOKEN", daemon.token)
    _, example = examples("python")
    exec(example, {})  # noqa: S102
    assert capsys.readouterr().out.endswith("fact_order succeeded\n")


def test_answers_have_the_fields_that_their_types_name(daemon: Daemon, client: Client) -> None:
    daemon.job("typed", "select 1 as n")
    batch = client.wait(client.start("typed", mode="full", dry_run=True)["id"])
    run: Any = client.run(batch["runs"][0]["run_id"])
    assert (run["mode"], run["dry_run"], run["rows"]["inserted"]) == ("full", True, 1)
    for kind, answer in [
        (siltline.Batch, batch),
        (siltline.BatchRun, batch["runs"][0]),
        (siltline.Run, run),
        (siltline.Counts, run["rows"]),
    ]:
        assert kind.__required_keys__ <= answer.keys()


def test_a_window_reaches_the_run(daemon: Daemon, client: Client) -> None:
    days = "select date '2024-01-01' + n as day from generate_series(0, 9) as n"
    daemon.job("days", days, extract={"method": "window", "column": "day", "every": "1d"})
    batch = client.start("days", window={"from": "2024-01-02", "to": "2024-01-05"})
    assert client.run(client.wait(batch["id"])["runs"][0]["run_id"])["rows"]["inserted"] == 3


def test_a_failure_names_each_job_and_a_retry_mends_it(daemon: Daemon, client: Client) -> None:
    daemon.job("broken", "select 1 / (n - 1) as n from generate_series(1, 2) as n")
    daemon.job("follower", "select 1 as n", after=["broken"])
    batch = client.start("broken+", key="once")
    assert client.start(["broken+"], key="once")["id"] == batch["id"]
    said = "(?s)broken: failed in run .*division by zero.*follower: skipped because of broken"
    with pytest.raises(BatchFailed, match=said):
        client.wait(batch["id"])
    client.cancel(batch["id"])
    assert client.batch(batch["id"])["status"] == "failed"
    daemon.job("broken", "select 1 as n")
    assert client.wait(client.retry(batch["id"])["id"])["retries"] == batch["id"]


def test_refusals_have_the_apis_code(
    daemon: Daemon, client: Client, monkeypatch: pytest.MonkeyPatch
) -> None:
    with pytest.raises(Refused, match="no batch 999999") as refusal:
        client.cancel(999999)
    assert (refusal.value.status, refusal.value.code) == (404, "not_found")
    # It is not sent to a URL that was given outright.
    monkeypatch.setenv("SILTLINE_TOKEN", daemon.token)
    with pytest.raises(Refused) as refusal:
        Client(daemon.url).start("*")
    assert refusal.value.code == "unauthorized"
    with pytest.raises(ValueError, match="http://"):
        Client("localhost:7420")


def test_a_wait_outlasts_its_daemon(daemon: Daemon, caplog: pytest.LogCaptureFixture) -> None:
    port = unused_port()
    address = (f"http://127.0.0.1:{port}", daemon.token)
    with pytest.raises(Unavailable):
        Client(*address, patience=0).batch(1)
    daemon.gated("outlasting")
    with ThreadPoolExecutor() as threads:
        with second_daemon(port):
            batch_id = Client(*address).start("outlasting-gated")["id"]
            waits = [
                threads.submit(Client(*address).wait, batch_id),
                threads.submit(asyncio.run, AsyncClient(*address).ended(batch_id)),
            ]
        with second_daemon(port):
            daemon.release("outlasting")
            assert [wait.result()["status"] for wait in waits] == ["succeeded"] * 2
    assert "cannot reach the daemon" in caplog.text


@pytest.mark.parametrize(("token", "key"), [("sec\nret", "a"), ("secret", " a "), ("secret", "é")])
def test_what_no_header_takes_is_refused_at_once(daemon: Daemon, token: str, key: str) -> None:
    with pytest.raises(ValueError, match=r"no header takes|must be ASCII") as refusal:
        Client(daemon.url, token).start("any", key=key)
    assert "sec" not in str(refusal.value)
