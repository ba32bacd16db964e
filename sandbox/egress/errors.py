"""Messages may reach the model, so they name no host or address. The door's log has those."""


class EgressError(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class Denied(EgressError):
    """The door refused the request, and did not send it."""


class Unreachable(EgressError):
    """There was no connection, so the request was certainly not sent."""


class Interrupted(EgressError):
    """The request may have been sent, but no whole answer came."""


class TimedOut(Interrupted):
    """Time ran out after the request may have been sent."""


class Unreadable(Interrupted):
    """An answer came, but its body cannot be decoded."""
