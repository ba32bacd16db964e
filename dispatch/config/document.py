"""The whole of secondkey.yaml."""

from typing import Literal

from dispatch.config.http import CredentialConfig
from dispatch.config.notifications import NotificationsConfig
from dispatch.config.policy import Budget, Price, RateLimit, Rule
from dispatch.config.tools import ToolConfig
from dispatch.config.units import Seconds, Section


class Config(Section):
    version: Literal[1]
    credentials: dict[str, CredentialConfig] = {}
    tools: dict[str, ToolConfig] = {}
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
