"""A call that is denied, rejected or fails is an ordinary `Call`. These are for everything else."""

from secondkey_client.objects import Call


class SecondkeyError(Exception):
    """The base of what the client raises."""


class Refused(SecondkeyError):
    """The request itself is at fault: a bad key, say, or an idempotency key used for something else."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class Unavailable(SecondkeyError):
    """The gateway gave no answer in time. It may have taken the request all the same."""

    def __init__(self, message: str, idempotency_key: str | None = None) -> None:
        super().__init__(message)
        # Proposing the call again under this key cannot make it happen twice.
        self.idempotency_key = idempotency_key


class NotExecuted(SecondkeyError):
    """A guarded function was not run here. `call` says why."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.call = call

    def __str__(self) -> str:
        return self.call.content


class ToolError(Exception):
    """For a guarded function to raise when it fails and is certain that it changed nothing."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
