class SandboxError(Exception):
    """The message is for operators. It may name paths and addresses, so it never goes to a model."""


class Unavailable(SandboxError):
    """No sandbox could be started, though one might be later."""


class Missing(Unavailable):
    """Something has to be installed, built or configured first."""


class Busy(Unavailable):
    """The queue for sandboxes is full, or the wait in it was too long."""
