"""A DAG for each test. It runs the jobs that `Daemon.gated` has made under the DAG's name."""

import os
import signal
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Context

from siltline import Client
from siltline.airflow import SiltlineOperator

RETRIED = {"retries": 1, "retry_delay": timedelta(0)}


def scenario(name: str, **arguments: Any) -> DAG:
    with DAG(name) as dag:
        SiltlineOperator(task_id="load", select="{{ dag.dag_id }}-*", **arguments)
    return dag


def crash_before_the_answer(context: Context) -> None:
    """The first try dies once the daemon has its request."""
    start = Client.start

    def start_and_die(*args: Any, **kwargs: Any) -> None:
        start(*args, **kwargs)
        os.kill(os.getpid(), signal.SIGKILL)

    if context["ti"].try_number == 1:
        Client.start = start_and_die


marked = scenario("marked")
marked_in_worker = scenario("marked_in_worker", deferrable=False)
cleared = scenario("cleared")
timed_out = scenario("timed_out", execution_timeout=timedelta(seconds=5))
restarted = scenario("restarted")
crashed = scenario("crashed", on_execute_callback=crash_before_the_answer, **RETRIED)
failed = scenario("failed", **RETRIED)
misspelt = scenario("misspelt", **RETRIED)
