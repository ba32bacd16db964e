"""One entry under `tools`."""

from typing import Any, Literal

from pydantic import Field

from dispatch.catalog.schema.http import HttpConfig
from dispatch.catalog.schema.mcp_source import McpSource
from dispatch.catalog.schema.mock import MockConfig
from dispatch.catalog.schema.sandbox import SandboxConfig
from dispatch.catalog.schema.sql import SqlConfig
from dispatch.values.units import BYTES_PER_TOKEN, Bytes, Currency, Name, Seconds, Section

MAX_SCHEMA = 2000 * BYTES_PER_TOKEN
Mark = Literal["destination", "commitment", "text"]


class ToolConfig(Section):
    description: str = ""
    """What the model reads."""
    effect: Literal["read", "write"]
    """Reads are retried and run in parallel, so anything with an effect is a write."""
    high_impact: bool = False
    """Every call waits for a person. On a read, this adds the review and nothing else."""
    input: dict[str, Any] = {"type": "object"}
    """A JSON Schema for the arguments. Extra top-level arguments are refused unless it allows them."""
    imported: bool = False
    """Its schemas are someone else's, so `apply` does not refuse their slips. The OpenAPI import sets this
    where needed."""
    max_schema: Bytes = MAX_SCHEMA
    """How much of `input` a model is shown. Calls are checked against all of it."""
    repair: bool = True
    """Mend slips that have only one reading, such as `"5"` for an integer, before policy sees them."""
    authorize: str | None = None
    """An expression that must be true. Failing it looks the same as a missing resource."""
    money: dict[str, Currency] = {}
    """Fields of the resource to show as money, as in `{total: USD}`."""

    idempotent: bool = False
    """The service honours the idempotency key, so a write in doubt may be retried."""
    conditional: bool = False
    """The service refuses the write if the version has moved. It needs an inspection. A `sql` write always
    is."""
    polled: bool = False
    """Repeating the same call is not taken for a loop."""
    timeout: Seconds = 30
    """For each attempt. For a `sql` tool the default is 10 seconds."""
    retries: int = Field(2, ge=0, le=10)
    """Further attempts, where they are safe."""
    concurrency: int | None = Field(None, ge=1)
    """How many calls may run at once. Without it, there is no limit."""

    output: dict[str, Any] | None = None
    """A JSON Schema that the result must fit."""
    max_result: Bytes = 64 * 1024
    """How much of a result the model is shown. A cut is marked."""
    labels: list[Name] = []
    """The run carries these once it has seen a result, as in `[untrusted]`."""
    sensitive: dict[str, Mark] = {}
    """Arguments that someone must vouch for, each with its mark."""
    vouches: list[Name] = []
    """Fields of an untrusted result that vouch for their values."""
    runs_code: bool | None = None
    """The model can make its result say anything, so that vouches for nothing. Without this key, it is
    guessed from the arguments."""
    redact: list[Name] = []
    """Field names, or paths such as `customer.card`, to hide from the model and the log."""
    detect_secrets: bool = True
    """Also hide what looks like a key, a token or a card number."""
    neutralize: bool = False
    """Make HTML and links in the result inert."""
    authorize_result: str | None = None
    """An expression over `result`. Unless it is true, the result is withheld."""
    failed_when: str | None = None
    """An expression over `result`. True means that the call was refused, with no effect."""

    http: HttpConfig | None = None
    """A kind: one request to a service. A tool has exactly one kind."""
    sql: SqlConfig | None = None
    """A kind: one statement to PostgreSQL."""
    python: str | None = None
    """A kind: a Python file or folder, run in a sandbox."""
    command: list[str] | None = None
    """A kind: a program and its arguments, run in a sandbox."""
    builtin: Literal["python", "read_result"] | None = None
    """A kind: `python` is a code interpreter, and `read_result` reads the rest of a cut result."""
    external: bool | Literal["hook"] = False
    """A kind: the agent's own process runs it, once the gateway has allowed it. `hook` is for a coding
    agent's tools."""
    mock: MockConfig | None = None
    """A kind: canned or emulated results, with no effect."""
    mcp: McpSource | None = None
    sandbox: SandboxConfig = SandboxConfig()
    """The confinement and limits of a tool that runs in a sandbox."""
