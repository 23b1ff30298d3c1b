"""Waits for a batch in Airflow's triggerer."""

import asyncio
import math
from collections.abc import AsyncIterator
from typing import Any

from airflow.sdk import Connection
from airflow.triggers.base import BaseTrigger, TriggerEvent

from siltline.airflow.connection import url_and_token
from siltline.client import AsyncClient


class BatchTrigger(BaseTrigger):
    def __init__(self, conn_id: str, batch_id: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.conn_id = conn_id
        self.batch_id = batch_id

    def serialize(self) -> tuple[str, dict[str, Any]]:
        path = f"{type(self).__module__}.{type(self).__qualname__}"
        return path, {"conn_id": self.conn_id, "batch_id": self.batch_id}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        client = await self._client()
        self.log.info("Following batch %s", self.batch_id)
        batch = await client.ended(self.batch_id)
        yield TriggerEvent({"batch_id": self.batch_id, "status": batch["status"]})

    async def on_kill(self) -> None:
        """Unlike `cleanup`, this is not called when the triggerer stops or hands the trigger on."""
        client = await self._client()
        await client.cancel(self.batch_id)

    async def _client(self) -> AsyncClient:
        url, token = url_and_token(await Connection.async_get(self.conn_id))
        # A batch outlasts any daemon, so the wait does too. The thread reads the certificates.
        return await asyncio.to_thread(AsyncClient, url, token, patience=math.inf)
