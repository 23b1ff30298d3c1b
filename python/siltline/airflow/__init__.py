"""Runs siltline's batches from Airflow 3.4 or later."""

from siltline.airflow.operator import SiltlineOperator

__all__ = ["SiltlineOperator"]
