"""The API's documents, as far as a scheduler needs them. An answer may have further fields."""

from typing import Literal, NotRequired, TypedDict

Mode = Literal["load", "full", "verify"]
# `from` is a keyword, so this cannot be a class.
Window = TypedDict("Window", {"from": str, "to": str})


class BatchRun(TypedDict):
    job: str
    status: Literal["waiting", "skipped", "queued", "running", "succeeded", "failed", "cancelled"]
    run_id: int | None
    because_of: str | None


class Batch(TypedDict):
    id: int
    status: Literal["running", "succeeded", "failed", "cancelled"]
    select: list[str]
    retries: int | None
    runs: list[BatchRun]


class Counts(TypedDict):
    read: int
    inserted: int
    updated: int
    deleted: int
    unchanged: int
    rejected: int


class RunError(TypedDict):
    code: str
    message: str
    hint: NotRequired[str | None]


class Run(TypedDict):
    id: int
    job: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    rows: Counts
    warnings: list[str]
    error: RunError | None
