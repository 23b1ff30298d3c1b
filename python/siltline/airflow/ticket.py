"""What ties the tries of a task to one batch."""

import uuid
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from airflow.sdk import Context

from siltline.client import Client
from siltline.errors import Refused
from siltline.models import Batch

_NAME = "siltline_ticket"


@dataclass
class Ticket:
    """A request for a batch. It is saved before it is sent, so that a later try can repeat it."""

    request: dict[str, Any]
    # Clearing a task raises its `max_tries`, and a retry does not.
    max_tries: int
    # The batch whose unsuccessful jobs are asked for.
    retries: int | None = None
    key: str = field(default_factory=lambda: f"airflow/{uuid.uuid4()}")
    batch_id: int | None = None

    @classmethod
    def saved(cls, context: Context) -> Self | None:
        """The task's latest ticket, unless the task has been cleared since."""
        fields: Any = context["task_state_store"].get(_NAME)
        return cls(**fields) if fields and fields["max_tries"] == context["ti"].max_tries else None

    def save(self, context: Context) -> None:
        context["task_state_store"].set(_NAME, asdict(self))

    def redeem(self, client: Client) -> Batch:
        """The ticket's batch, which is started unless it has been."""
        batch = self._submit(client) if self.batch_id is None else client.batch(self.batch_id)
        self.batch_id = batch["id"]
        return batch

    def _submit(self, client: Client) -> Batch:
        if self.retries is not None:
            try:
                return client.retry(self.retries, key=self.key)
            except Refused as refusal:
                # The jobs that did not succeed have been deleted since.
                if refusal.code != "conflict":
                    raise
        return client.start(**self.request, key=self.key)
