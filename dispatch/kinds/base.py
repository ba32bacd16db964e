"""What the pipeline asks of a kind of tool. Outcomes are values; an exception is a fault in the gateway."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dispatch.config.document import Bundle


@dataclass(frozen=True)
class Invocation:
    """One call, as its tool may know it."""

    tenant: str
    call_id: str
    run_id: str
    traceparent: str
    # The expression variables: args, tool, agent, run, now and, when one was given, principal.
    variables: dict[str, Any]
    # A secret's value by name, or None when it is not set. Whatever is read is scrubbed from the result.
    secret: Callable[[str], str | None]
    # An earlier call of this run left state in the sandbox that this one shares (see Kind.shared_state).
    expects_state: bool = False

    @property
    def args(self) -> dict[str, Any]:
        arguments: dict[str, Any] = self.variables["args"]
        return arguments


@dataclass(frozen=True)
class Inspection:
    """A look at the resource. Every value is plain JSON; the pipeline checks that it is strict."""

    id: str
    version: str
    resource: Any = None
    summary: str = ""
    before: Any = None
    after: Any = None
    link: str = ""
    refusal: dict[str, str] | None = None  # code and message
    # What will be sent, without credentials: method, url, headers and body.
    request: dict[str, Any] | None = None


@dataclass(frozen=True)
class Attachment:
    media_type: str
    data: bytes
    name: str = ""


@dataclass(frozen=True)
class Success:
    value: Any = None  # JSON or text
    attachments: tuple[Attachment, ...] = ()
    # Set when reading stopped at a cap, which makes `value` the text read so far. -1: an unknown amount.
    unread_bytes: int = 0
    # Why the output cannot be used, though the tool did succeed.
    unusable: str = ""
    notes: tuple[str, ...] = ()  # for the model


@dataclass(frozen=True)
class Failure:
    error_class: str  # model, tool, sandbox or gateway
    code: str
    message: str  # for the model, so no traceback, secret or internal address
    # True only when it is certain that nothing was changed.
    no_effect: bool = False
    transient: bool = False
    retry_after: float | None = None


@dataclass(frozen=True)
class Conflict:
    """The write was refused, with no effect, because the resource's version had moved."""


Outcome = Success | Failure | Conflict


@dataclass(frozen=True)
class Confinement:
    isolation: str
    image: str = ""  # an approval binds it
    # Each opt-in that widens the sandbox, and each warning, as a phrase for the reviewer.
    openings: tuple[str, ...] = ()


@dataclass
class Session(ABC):
    """One call's conversation with its tool: prepare, inspect any number of times, run, close."""

    # Facts for the trace, with no payloads: requests, exit_code, start_ms and the like.
    trace: dict[str, Any] = field(default_factory=dict, init=False)
    # stderr and tracebacks. They are stored encrypted, and never reach the model.
    diagnostics: str = field(default="", init=False)

    def prepare(self) -> Confinement | Failure | None:
        """Get hold of a sandbox, if the tool needs one. Called again after a transient failure."""
        return None

    def inspect(self) -> Inspection | Failure | None:
        """None means that there is no such resource. Called only if the kind `inspects`."""
        raise NotImplementedError

    def request(self) -> dict[str, Any] | None:
        """What a tool with no inspection will send, in the shape of `Inspection.request`."""
        return None

    @abstractmethod
    def run(self, inspection: Inspection | None, idempotency_key: str) -> Outcome:
        """One attempt. A retry calls it again, perhaps on a new session with the stored inspection."""

    def stop(self) -> None:  # noqa: B027
        """Abandon a read that was cancelled. Called from another thread."""

    def close(self) -> None:  # noqa: B027
        """Let go of whatever the session holds, without blocking."""


class Kind(ABC):
    """One tool's way of running. It is built once for each catalog and shared between threads."""

    # Whether a web process may run it. Sandboxes belong to workers.
    remote = False
    inspects = False
    # False promises that its sessions' `prepare` and `close` do nothing, which lets a call start at intake.
    needs_preparing = True
    # The agent's own process claims the call, runs it and reports back.
    runs_in_client = False
    # Names the sandbox that a run keeps for this tool. Calls that share one go to one worker, one at a time.
    shared_state = ""

    def __init__(self, name: str, bundle: Bundle) -> None:
        self.name = name
        self.bundle = bundle
        self.tool = bundle.config.tools[name]

    def problems(self) -> list[str]:
        """What `apply` should refuse about this tool."""
        return []

    def bound(self) -> Any:
        """What the tool's version covers beyond its own entry: source, credentials (never their values)."""
        return None

    def input_schema(self) -> dict[str, Any]:
        return self.tool.input

    def description(self) -> str:
        return self.tool.description

    def check(self, variables: dict[str, Any]) -> Failure | None:
        """Refuse arguments that fit the schema but cannot be used, before anything is sent."""
        return None

    def resource_id(self, variables: dict[str, Any]) -> str | None:
        """The id that the inspection will give, if it is known beforehand. It saves an inspection."""
        return None

    @abstractmethod
    def open(self, invocation: Invocation) -> Session:
        """Must be cheap and must not fail."""
