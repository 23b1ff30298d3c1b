"""The operator in a real Airflow. All DAGs start at once, and each waits at a gate for its test."""

from collections.abc import Iterator

import pytest

from deployment import Airflow
from support import CHECKOUT, Daemon, examples

GATED = ["marked", "marked_in_worker", "cleared", "timed_out", "crashed", "restarted"]


@pytest.fixture(scope="module")
def airflow(daemon: Daemon, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Airflow]:
    for name in GATED:
        daemon.gated(name)
    # Fails in its first run alone.
    runs = "select count(*) - 1 from siltline.runs where job = 'failed-gated'"
    daemon.gated("failed", value=f"1 / ({runs})")
    daemon.job("failed-sound", "select 1 as n")
    airflow = Airflow(tmp_path_factory.mktemp("airflow"))
    try:
        airflow.start()
        for dag in [*GATED, "failed", "misspelt", "nightly_load"]:
            airflow.trigger(dag)
        yield airflow
    finally:
        airflow.stop()


def test_the_example_loads_the_demos_star(airflow: Airflow) -> None:
    assert (
        (CHECKOUT / "examples/airflow/nightly_load.py").read_text().endswith(examples("python")[0])
    )
    airflow.await_task("nightly_load", "success")
    batch = airflow.task("nightly_load", "/xcomEntries/return_value")["value"]
    assert batch["requested_by"] == "airflow"
    assert {run["job"]: run["status"] for run in batch["runs"]} == dict.fromkeys(
        ["dim_customer", "dim_product", "fact_order"], "succeeded"
    )


def test_killing_a_deferred_task_cancels_its_batch(airflow: Airflow, daemon: Daemon) -> None:
    airflow.await_trigger("marked")
    assert (airflow.task("marked")["state"], daemon.statuses("marked")) == ("deferred", ["running"])
    airflow.mark_failed("marked")
    daemon.await_statuses("marked", "cancelled")


def test_killing_a_task_in_its_worker_cancels_its_batch(airflow: Airflow, daemon: Daemon) -> None:
    daemon.await_statuses("marked_in_worker", "running")
    assert airflow.task("marked_in_worker")["state"] == "running"
    airflow.mark_failed("marked_in_worker")
    daemon.await_statuses("marked_in_worker", "cancelled")


def test_a_timeout_while_deferred_cancels_the_batch(airflow: Airflow, daemon: Daemon) -> None:
    airflow.await_task("timed_out", "failed")
    assert "TaskDeferralTimeout" in airflow.log("timed_out")
    daemon.await_statuses("timed_out", "cancelled")


def test_a_retry_follows_the_batch_of_a_try_that_crashed(airflow: Airflow, daemon: Daemon) -> None:
    airflow.await_task("crashed", "deferred", try_number=2)
    assert daemon.statuses("crashed") == ["running"]
    daemon.release("crashed")
    airflow.await_task("crashed", "success", try_number=2)
    assert daemon.statuses("crashed") == ["succeeded"]


def test_a_retry_runs_only_what_failed(airflow: Airflow, daemon: Daemon) -> None:
    airflow.await_task("failed", "deferred")
    daemon.release("failed")
    airflow.await_task("failed", "success", try_number=2)
    assert daemon.statuses("failed") == ["failed", "succeeded"]
    first, second = daemon.batches("failed")
    assert (len(first["runs"]), second["select"]) == (2, ["failed-gated"])
    assert "division by zero" in airflow.log("failed")


def test_clearing_cancels_and_starts_anew_even_after_success(
    airflow: Airflow, daemon: Daemon
) -> None:
    airflow.await_trigger("cleared")
    airflow.clear("cleared")
    daemon.await_statuses("cleared", "cancelled", "running")
    daemon.release("cleared")
    airflow.await_task("cleared", "success", try_number=2)
    airflow.clear("cleared")
    airflow.await_task("cleared", "success", try_number=3)
    assert daemon.statuses("cleared") == ["cancelled", "succeeded", "succeeded"]


def test_a_selector_that_fits_nothing_is_not_retried(airflow: Airflow) -> None:
    airflow.await_task("misspelt", "failed", try_number=1)
    assert "misspelt-*" in airflow.log("misspelt")


def test_a_restart_of_the_triggerer_cancels_nothing(airflow: Airflow, daemon: Daemon) -> None:
    airflow.await_trigger("restarted")
    airflow.restart_triggerer()
    airflow.await_trigger("restarted", starts=2)
    assert daemon.statuses("restarted") == ["running"]
    daemon.release("restarted")
    airflow.await_task("restarted", "success")
    assert daemon.statuses("restarted") == ["succeeded"]
