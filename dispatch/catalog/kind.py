"""What the pipeline asks of a kind of tool. Outcomes are values; an exception is a fault in the gateway."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from dispatch.catalog.schema.document import Bundle
from dispatch.policy.effect import Account, Request, Sample
from dispatch.policy.judge import Start
from secondkey_common.caching import cached_property

# The keys of a tool that have no bearing on what its inspection finds.
NOT_OF_THE_INSPECTION = {
    *("description", "effect", "high_impact", "input", "repair", "authorize", "idempotent", "conditional"),
    *("polled", "timeout", "retries", "concurrency", "output", "max_result", "labels", "redact"),
    *("detect_secrets", "neutralize", "authorize_result", "failed_when", "sandbox", "imported"),
    *("max_schema", "money", "sensitive", "vouches", "runs_code"),
}


@dataclass(frozen=True)
class Invocation:
    """One call, as its tool may know it."""

    tenant: str
    call_id: str
    run_id: str
    traceparent: str
    # The expression variables: args, tool, agent, run, now and, when one was given, principal.
    variables: dict[str, Any]
    # A secret's value by name, or None when it is not set.
    secret: Callable[[str], str | None]
    # An earlier call of this run left state in the sandbox that this one shares (see Kind.shared_state).
    expects_state: bool = False
    # Reviewers have approved it, so these arguments have been inspected and authorized before.
    is_approved: bool = False
    # Stores a handle for `Session.follow`, durably. It raises if the call is no longer this thread's.
    record_commit: Callable[[dict[str, str]], None] | None = None
    # The only accounts whose tokens it may be given.
    accounts: Sequence[Account] = ()

    @property
    def principal_id(self) -> str:
        return str(self.variables.get("principal", {}).get("id", ""))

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
    request: Request | None = None
    # Paths in the request or the preview that may move between the vote and the effect.
    volatile: Sequence[str] = ()
    inferred: bool = False  # `after` is worked out from the request, and the service may do otherwise
    by_client: bool = False  # it came with an external call, and the gateway has seen nothing itself
    binding: str = ""  # when it is weaker for this call than its tool's
    # Every row that would change, packed by `values.rows`. `version` must bind them.
    rows: str = ""
    sample: Sample | None = None  # when `before` and `after` hold only the first of them

    def to_store(self) -> dict[str, Any]:
        """The rows are kept only with the round that shows them."""
        return {name: value for name, value in asdict(self).items() if name != "rows"}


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
    # Over HTTP: status and headers, for `failed_when`.
    response: dict[str, Any] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Failure:
    error_class: str  # model, tool, sandbox or gateway
    code: str
    message: str  # for the model, so no traceback, secret or internal address
    # True only when it is certain that nothing was changed.
    no_effect: bool = False
    transient: bool = False
    retry_after: float | None = None
    # What the tool said, if anything, for `failed_when`.
    answer: Success | None = field(default=None, compare=False)
    # It may be an outage, though one that is not worth another attempt at once.
    outage: bool = field(default=False, compare=False)

    @property
    def may_pass(self) -> bool:
        return self.transient or self.outage


@dataclass(frozen=True)
class Conflict:
    """The write was refused, with no effect, because the resource's version had moved."""


@dataclass(frozen=True)
class Deferred:
    """The upstream has the call, and has yet to say how it ends. Its outcome is asked for with the handle."""

    handle: dict[str, str]
    approval: dict[str, str] | None = None  # url, digest and expires_at, while it waits for a person


Outcome = Success | Failure | Conflict | Deferred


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

    def trial(self, found: Inspection) -> Inspection | Failure:
        """Complete an inspection by a dry run. Only if the kind `tries`, and nothing denies the call."""
        raise NotImplementedError

    @abstractmethod
    def run(self, start: Start, idempotency_key: str) -> Outcome:
        """One attempt at `start.effect`. A retry calls it again, perhaps on a new session."""

    def follow(self, handle: dict[str, str], *, cancel: bool) -> Outcome:
        """How a deferred call stands, after cancelling it if asked. A failure to ask is `transient`."""
        raise NotImplementedError

    def stop(self) -> None:  # noqa: B027
        """Abandon a read that was cancelled. Called from another thread."""

    def close(self) -> None:  # noqa: B027
        """Let go of whatever the session holds, without blocking."""


class Kind(ABC):
    """One tool's way of running. It is built once for each catalog and shared between threads."""

    # Whether a web process may run it. Sandboxes belong to workers.
    remote = False
    inspects = False
    tries = False
    # Its inspection makes the write and takes it back, so is not repeated just to see that it is current.
    inspects_by_trial = False
    # The model can make its result say anything, so that vouches for nothing.
    runs_code = False
    # No other tool can read what it writes.
    keeps_to_itself = False
    # It holds its write to the inspected version, so its tools need not say `conditional`.
    is_atomic = False
    # Its write has no effect before it has called `Invocation.record_commit`.
    records_commit = False
    # The agent's own process claims the call, runs it and reports back.
    runs_in_client = False
    # Its protocol tells errors from results, so a result that `failed_when` cannot judge is a success.
    marks_errors = False
    # What `failed_when` may read of its answers.
    answer_variables = frozenset({"result"})
    # Its upstream's names, which are kept from the model.
    hostnames: Sequence[str] = ()
    # What answers it, if other tools may share that. Tools of one host have one share of the threads.
    host = ""
    # Names the sandbox that a run keeps for this tool. Calls that share one go to one worker, one at a time.
    shared_state = ""
    # Whether its entry may have a `sandbox`.
    takes_sandbox = True
    # The key of its entry that names a file to store with the catalog, and whether that may be a folder.
    source_key: tuple[str, ...] = ()
    takes_folder = False

    def __init__(self, name: str, bundle: Bundle) -> None:
        self.name = name
        self.bundle = bundle
        self.tool = bundle.config.tools[name]

    def credential_names(self) -> Sequence[str]:
        return ()

    @cached_property
    def oauth(self) -> list[str]:
        """Those of its credentials that act as an account."""
        known = self.bundle.config.credentials
        return [name for name in self.credential_names() if name in known and known[name].oauth2]

    def problems(self) -> list[str]:
        """What `apply` should refuse about this tool."""
        return []

    def bound(self) -> Any:
        """What the tool's version covers beyond its own entry: source, credentials (never their values)."""
        return None

    def is_prepared(self, tenant: str) -> bool:
        """Whether a session can do without `prepare` and `close`, which lets a call start at intake."""
        return False

    def binding(self) -> str:
        """How closely an approval holds its write to what was shown."""
        if not self.inspects:
            return "arguments"
        return "atomic" if self.tool.conditional or self.is_atomic else "rechecked"

    def pin(self) -> str:
        """A hash of the definition that a quarantine is of. A new one ends it."""
        return ""

    def least_isolation(self) -> str | None:
        """None for a tool that runs in no sandbox."""
        return None

    def way_of_inspecting(self) -> object:
        """Equal for two tools whose inspections find the same resource, so that a replay can reuse one."""
        return self.tool.model_dump(exclude=NOT_OF_THE_INSPECTION), self.bundle.sources.get(self.name)

    def secret_paths(self) -> set[tuple[str, ...]]:
        """The variables that it sends as credentials, such as ("principal", "attributes", "token")."""
        return set()

    def input_schema(self) -> dict[str, Any]:
        return self.tool.input

    def own_schemas(self) -> list[str]:
        """Which of `input` and `output` the operator wrote, and so can mend."""
        return [] if self.tool.imported else ["input", "output"]

    def description(self) -> str:
        return self.tool.description

    def check(self, variables: dict[str, Any]) -> Failure | None:
        """Refuse arguments that fit the schema but cannot be used, before anything is sent."""
        return None

    def request(self, variables: dict[str, Any]) -> Request | None:
        """What a call with no inspection will send, once `check` has passed it."""
        return None

    def resource_id(self, variables: dict[str, Any]) -> str | None:
        """The id that the inspection will give, if it is known beforehand. It saves an inspection."""
        return None

    @abstractmethod
    def open(self, invocation: Invocation) -> Session:
        """Must be cheap and must not fail."""
