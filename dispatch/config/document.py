"""The whole of secondkey.yaml."""

from typing import Any, Literal

from dispatch.config.http import CredentialConfig
from dispatch.config.mcp import McpServerConfig, ServerName
from dispatch.config.notifications import NotificationsConfig
from dispatch.config.policy import Budget, Price, RateLimit, Rule
from dispatch.config.tools import ToolConfig
from dispatch.config.units import Seconds, Section


class Config(Section):
    version: Literal[1]
    credentials: dict[str, CredentialConfig] = {}
    tools: dict[str, ToolConfig] = {}
    mcp_servers: dict[ServerName, McpServerConfig] = {}
    rules: list[Rule] = []
    budgets: list[Budget] = []
    rate_limits: list[RateLimit] = []
    prices: dict[str, Price] = {}
    toolsets: dict[str, list[str]] = {}
    notifications: NotificationsConfig = NotificationsConfig()
    retention: Seconds | None = None


class Bundle(Section):
    """What a catalog version stores: the configuration, with the text of every file it names."""

    config: Config
    # For each Python tool, its files by name; for a mock tool, its recording.
    sources: dict[str, dict[str, str]] = {}
    # For each MCP server, its pinned definitions by name. `config.tools` has an entry made from each.
    pins: dict[str, dict[str, dict[str, Any]]] = {}
