"""Loads the demo's star schema from Airflow, with nothing but the stock HTTP provider.

It needs an HTTP connection named `siltline`. Where the daemon asks for tokens, the
connection's extra is {"Authorization": "Bearer TOKEN"}, with the role `operator`.
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException
from requests import Response


def has_succeeded(response: Response) -> bool:
    run = response.json()
    if run["status"] in ("failed", "cancelled"):
        # siltline has already retried whatever was worth it.
        raise AirflowFailException(f"run {run['id']}: {run['error']['message']}")
    return bool(run["status"] == "succeeded")


def load(job: str) -> HttpSensor:
    """The first poke starts a run. Later ones repeat its key, and so only follow it."""
    return HttpSensor(
        task_id=job,
        http_conn_id="siltline",
        method="POST",
        endpoint=f"v1/jobs/{job}/runs?wait=30",
        # A task that is cleared gets a new try, and with it a new run.
        headers={"Idempotency-Key": "{{ dag.dag_id }}/{{ run_id }}/{{ ti.try_number }}"},
        response_check=has_succeeded,
        # Ride out a restart of the warehouse, but not a misspelt job.
        response_error_codes_allowlist=["503"],
        mode="reschedule",
        poke_interval=60,
        timeout=timedelta(hours=6),
    )


with DAG("nightly_load", schedule="0 2 * * *", start_date=datetime(2025, 1, 1, tzinfo=UTC)):
    [load("dim_customer"), load("dim_product")] >> load("fact_order")
