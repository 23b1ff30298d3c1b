"""What the client raises."""


class SiltlineError(Exception):
    """The base of the others."""


class Unavailable(SiltlineError):
    """The daemon or its warehouse is out of reach. The request may have arrived nonetheless."""


class Refused(SiltlineError):
    """The answer was an error. `code` is the API's, or None if something else answered."""

    def __init__(self, message: str, status: int = 0, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class BatchFailed(SiltlineError):
    """A batch has failed, or was cancelled."""
