"""The task that runs a batch."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from airflow.sdk import BaseOperator, Connection, Context
from airflow.sdk.exceptions import AirflowFailException, TaskDeferralTimeout

from siltline.airflow.connection import url_and_token
from siltline.airflow.ticket import Ticket
from siltline.airflow.trigger import BatchTrigger
from siltline.client import Client
from siltline.errors import Refused, SiltlineError
from siltline.models import Batch, Mode, Window

# Another try would be refused too.
_MISTAKES = ("invalid_request", "invalid_job", "not_found")
# A task that is told to stop has only seconds left.
_CANCEL_PATIENCE = 3


class SiltlineOperator(BaseOperator):
    """Runs the selected jobs as one batch, and returns the batch once it has succeeded.

    A retry follows the earlier try's batch if that is running or has succeeded, and otherwise
    runs the jobs that did not succeed. Killing the task cancels the batch.

    :param select: Names of jobs, patterns such as `dim_*`, `tag:NAME`, `+job` or `job+`.
    :param conn_id: A connection to the daemon, whose password is a token with the role `operator`.
    :param force: Pass the delete guard.
    :param window: The range that `window` jobs load, as `{"from": …, "to": …}`.
    :param deferrable: Wait in the triggerer, rather than in a worker.
    """

    template_fields: Sequence[str] = ("select", "conn_id", "mode", "window")

    def __init__(
        self,
        *,
        select: str | Sequence[str],
        conn_id: str = "siltline",
        mode: Mode = "load",
        dry_run: bool = False,
        force: bool = False,
        window: Window | None = None,
        deferrable: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.select = select
        self.conn_id = conn_id
        self.mode = mode
        # `dry_run` is a method of every operator.
        self.rehearse = dry_run
        self.force = force
        self.window = window
        self.deferrable = deferrable
        self._ticket: Ticket | None = None
        self._is_killed = False

    def execute(self, context: Context) -> Batch:
        try:
            batch = self._take_up(context)
        except Refused as refusal:
            if refusal.code in _MISTAKES:
                raise AirflowFailException(str(refusal)) from refusal
            raise
        self.log.info("Batch %s: %s", batch["id"], batch["status"])
        if self._is_killed:
            # The signal may have come before there was anything to cancel.
            self.on_kill()
        elif self.deferrable and batch["status"] == "running":
            self.defer(
                trigger=BatchTrigger(self.conn_id, batch["id"]),
                method_name="execute_complete",
                # Airflow itself counts none of the deferred time.
                timeout=self.execution_timeout,
            )
        return Client(*self._daemon, patience=math.inf).wait(batch["id"])

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Batch:
        return Client(*self._daemon).wait(event["batch_id"])

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except TaskDeferralTimeout:
            # Airflow calls neither the trigger's `on_kill` nor ours for this.
            self._ticket = Ticket.saved(context)
            self.on_kill()
            raise

    def on_kill(self) -> None:
        self._is_killed = True
        if self._ticket is None:
            return
        client = Client(*self._daemon, patience=_CANCEL_PATIENCE)
        try:
            # Only its key finds a batch whose start has yet to be answered.
            client.cancel(self._ticket.batch_id or self._ticket.redeem(client)["id"])
        except SiltlineError as error:
            self.log.error("The batch could not be cancelled, and may go on: %s", error)

    @cached_property
    def _daemon(self) -> tuple[str, str | None]:
        """Kept, since `on_kill` runs in a signal handler, which must not ask Airflow anything."""
        return url_and_token(Connection.get(self.conn_id))

    def _take_up(self, context: Context) -> Batch:
        """The batch of an earlier try if that can still serve, or else a new one."""
        client = Client(*self._daemon)
        request = {
            "select": [self.select] if isinstance(self.select, str) else list(self.select),
            "mode": self.mode,
            "dry_run": self.rehearse,
            "force": self.force,
            "window": self.window,
        }
        ticket = Ticket(request, context["ti"].max_tries)
        if earlier := Ticket.saved(context):
            batch = self._redeem(earlier, client, context)
            if batch["status"] in ("running", "succeeded"):
                return batch
            if earlier.request == request:
                ticket.retries = batch["id"]
        ticket.save(context)
        return self._redeem(ticket, client, context)

    def _redeem(self, ticket: Ticket, client: Client, context: Context) -> Batch:
        self._ticket = ticket
        batch = ticket.redeem(client)
        ticket.save(context)
        return batch
