"""A call that is denied, rejected or fails is an ordinary `Call`. These are for everything else."""

from secondkey_client.objects import Call


class SecondkeyError(Exception):
    """The base of `Refused`, `Unavailable` and `NotExecuted`."""


class Refused(SecondkeyError):
    """The request itself is at fault, such as a bad key, or an idempotency key that was used for something
    else. It has `status` and `detail`."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class Unavailable(SecondkeyError):
    """The client gave up after `patience` seconds. The gateway may have received the call. Try again with
    this exception's `idempotency_key`, or with the same response."""

    def __init__(self, message: str, idempotency_key: str | None = None) -> None:
        super().__init__(message)
        # Proposing the call again under this key cannot make it happen twice.
        self.idempotency_key = idempotency_key


class NotExecuted(SecondkeyError):
    """A guarded function was not run here. Its `call` says why."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.call = call

    def __str__(self) -> str:
        return self.call.content


class ToolError(Exception):
    """Raise `ToolError(code, message)` in a guarded function that failed and is certain that it changed
    nothing."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
