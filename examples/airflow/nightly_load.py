"""Loads the demo's star schema every night. docs/airflow.md sets up the connection."""

from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG

from siltline.airflow import SiltlineOperator

with DAG("nightly_load", schedule="0 2 * * *", start_date=datetime(2025, 1, 1, tzinfo=UTC)):
    # The orders, after the dimensions that they look up.
    SiltlineOperator(
        task_id="load", select="+fact_order", retries=2, execution_timeout=timedelta(hours=6)
    )
