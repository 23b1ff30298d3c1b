"""Starts and follows batches of a siltline daemon."""

from siltline.client import AsyncClient, Client
from siltline.errors import BatchFailed, Refused, SiltlineError, Unavailable
from siltline.models import Batch, BatchRun, Counts, Mode, Run, Window

__all__ = [
    "AsyncClient",
    "Batch",
    "BatchFailed",
    "BatchRun",
    "Client",
    "Counts",
    "Mode",
    "Refused",
    "Run",
    "SiltlineError",
    "Unavailable",
    "Window",
]
