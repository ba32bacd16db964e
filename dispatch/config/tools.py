"""One entry under `tools`."""

from typing import Any, Literal

from pydantic import Field

from dispatch.config.http import HttpConfig
from dispatch.config.mcp_source import McpSource
from dispatch.config.mock import MockConfig
from dispatch.config.sandbox import SandboxConfig
from dispatch.config.units import Bytes, Name, Seconds, Section


class ToolConfig(Section):
    description: str = ""
    effect: Literal["read", "write"]
    high_impact: bool = False
    input: dict[str, Any] = {"type": "object"}
    repair: bool = True
    authorize: str | None = None

    idempotent: bool = False
    conditional: bool = False
    polled: bool = False
    timeout: Seconds = 30
    retries: int = Field(2, ge=0, le=10)
    concurrency: int | None = Field(None, ge=1)

    output: dict[str, Any] | None = None
    max_result: Bytes = 64 * 1024
    labels: list[Name] = []
    redact: list[Name] = []
    detect_secrets: bool = True
    neutralize: bool = False
    authorize_result: str | None = None

    http: HttpConfig | None = None
    python: str | None = None
    command: list[str] | None = None
    builtin: Literal["python", "read_result"] | None = None
    external: bool = False
    mock: MockConfig | None = None
    mcp: McpSource | None = None
    sandbox: SandboxConfig = SandboxConfig()
