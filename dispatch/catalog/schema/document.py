"""The whole of secondkey.yaml."""

from typing import Any, Literal

from dispatch.catalog.schema.http import CredentialConfig
from dispatch.catalog.schema.mcp import McpServerConfig, ServerName
from dispatch.catalog.schema.notifications import NotificationsConfig
from dispatch.catalog.schema.tools import ToolConfig
from dispatch.catalog.schema.usage import Price, RateLimit
from dispatch.policy.terms import Budget, Observation, Rule
from dispatch.values.units import Name, Seconds, Section


class Config(Section):
    version: Literal[1]
    """The format of the file. An included file needs none."""
    roles: list[Name] | None = None
    """The roles that exist. If this is given, the file may name no other."""
    credentials: dict[str, CredentialConfig] = {}
    """What the gateway adds to outgoing requests, by name."""
    tools: dict[str, ToolConfig] = {}
    """The tools, by name. A name has up to 128 letters, digits and `_`, with `.`, `-`, `/` or spaces between
    them."""
    mcp_servers: dict[ServerName, McpServerConfig] = {}
    """MCP servers to guard, by name. Their tools join those under `tools`."""
    rules: list[Rule] = []
    """What is allowed, denied and held. Order never matters."""
    trusted_values: list[Name] = []
    """Destinations that are always vouched for, as globs such as `*@ourco.example`."""
    observe: Observation | None = None
    """Agents whose holds and denials are only recorded, until a date."""
    budgets: list[Budget] = []
    """Limits on what calls may add up to."""
    rate_limits: list[RateLimit] = []
    """Limits on requests. One over a limit gets 429 with `Retry-After`."""
    prices: dict[str, Price] = {}
    """For `cost` budgets: what tokens cost, by a model's name or glob."""
    toolsets: dict[str, list[str]] = {}
    """Named lists of tools or globs. An agent can list one, or pin a run to it."""
    notifications: NotificationsConfig = NotificationsConfig()
    """Who is told of held and finished calls."""
    retention: Seconds | None = None
    """After this, payloads are erased and their proofs kept. It needs a unit, and at least `1d`. Without it,
    payloads stay."""


class Bundle(Section):
    """What a catalog version stores: the configuration, with the text of every file it names."""

    config: Config
    # For each Python tool, its files by name; for a mock tool, its recording.
    sources: dict[str, dict[str, str]] = {}
    # For each MCP server, its pinned definitions by name. `config.tools` has an entry made from each.
    pins: dict[str, dict[str, dict[str, Any]]] = {}
