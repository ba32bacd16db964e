"""Faults that a person or a program can mend. They live in the lowest layer so that all can raise them."""


class Refusal(Exception):
    """The request cannot be carried out. The message names the cause and is safe to show."""

    status = 422

    def __init__(self, message: str = "") -> None:
        super().__init__(message or self.__doc__)


class Malformed(Refusal):
    """The request cannot be read."""

    status = 400


class Unauthenticated(Refusal):
    """A valid bearer credential is needed."""

    status = 401


class Forbidden(Refusal):
    """You may not do this."""

    status = 403


class NotFound(Refusal):
    """There is no such thing."""

    status = 404


class Outdated(Refusal):
    """This has changed since you saw it."""

    status = 409


class TooLarge(Refusal):
    """The request is over a limit."""

    status = 413


class TryLater(Refusal):
    """Too many requests."""

    status = 429

    def __init__(self, message: str = "", *, seconds: int = 1) -> None:
        super().__init__(message)
        self.seconds = seconds


class Unavailable(TryLater):
    """The gateway cannot take this now."""

    status = 503
