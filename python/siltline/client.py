"""Batches, through the HTTP API."""

import uuid
from collections.abc import Sequence
from typing import cast

from siltline._http import HOLD_SECONDS, Http
from siltline.errors import BatchFailed, Refused
from siltline.models import Batch, BatchRun, Mode, Run, Window


class Client:
    """Talks to the daemon at `url`, or without one at SILTLINE_URL with SILTLINE_TOKEN.

    A request is sent again for `patience` seconds while the daemon is out of reach.
    That never starts anything twice.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience: float = 60
    ) -> None:
        self._http = Http(url, token, patience)

    def start(
        self,
        select: str | Sequence[str],
        *,
        mode: Mode = "load",
        dry_run: bool = False,
        force: bool = False,
        window: Window | None = None,
        key: str | None = None,
    ) -> Batch:
        """Starts a batch of the selected jobs. A repeated `key` gives the batch that it started."""
        body = {
            "select": [select] if isinstance(select, str) else list(select),
            "mode": mode,
            "dry_run": dry_run,
            "force": force,
            "window": window,
        }
        return cast(Batch, self._http.send("POST", "batches", json=body, headers=_keyed(key)))

    def retry(self, batch_id: int, *, key: str | None = None) -> Batch:
        """Starts a new batch, of the jobs that did not succeed in this one."""
        path = f"batches/{batch_id}/retry"
        return cast(Batch, self._http.send("POST", path, headers=_keyed(key)))

    def batch(self, batch_id: int) -> Batch:
        """The batch as it is now."""
        return cast(Batch, self._http.send("GET", f"batches/{batch_id}"))

    def wait(self, batch_id: int) -> Batch:
        """The batch once it has succeeded. Raises `BatchFailed` if it ends otherwise."""
        while True:
            batch: Batch = self._http.send("GET", f"batches/{batch_id}?wait={HOLD_SECONDS}")
            if batch["status"] == "succeeded":
                return batch
            if batch["status"] != "running":
                faults = [self._fault(run) for run in batch["runs"] if run["status"] != "succeeded"]
                raise BatchFailed("\n".join([f"batch {batch_id}: {batch['status']}", *faults]))

    def cancel(self, batch_id: int) -> None:
        """Cancels the batch unless it has ended. What it has loaded stays."""
        try:
            self._http.send("POST", f"batches/{batch_id}/cancel")
        except Refused as refusal:
            if refusal.code != "conflict":
                raise

    def run(self, run_id: int) -> Run:
        """One job's run, with its counts, warnings and error."""
        return cast(Run, self._http.send("GET", f"runs/{run_id}"))

    def _fault(self, member: BatchRun) -> str:
        said = f"  {member['job']}: {member['status']}"
        if member["because_of"]:
            return f"{said} because of {member['because_of']}"
        if member["run_id"] is not None and (error := self.run(member["run_id"])["error"]):
            return f"{said} in run {member['run_id']}: {error['message']}"
        return said


class AsyncClient:
    """Follows a batch from an event loop. It takes what `Client` takes."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience: float = 60
    ) -> None:
        self._http = Http(url, token, patience)

    async def ended(self, batch_id: int) -> Batch:
        """The batch once it has ended, whether or not it has succeeded."""
        path = f"batches/{batch_id}?wait={HOLD_SECONDS}"
        while True:
            batch: Batch = await self._http.send_async("GET", path)
            if batch["status"] != "running":
                return batch

    async def cancel(self, batch_id: int) -> None:
        """Cancels the batch unless it has ended."""
        try:
            await self._http.send_async("POST", f"batches/{batch_id}/cancel")
        except Refused as refusal:
            if refusal.code != "conflict":
                raise


def _keyed(key: str | None) -> dict[str, str]:
    if key is not None and not key.isascii():
        raise ValueError("a key must be ASCII")
    return {"Idempotency-Key": str(uuid.uuid4()) if key is None else key}
