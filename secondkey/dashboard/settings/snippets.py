"""What to paste into an MCP client to connect it as an agent."""

import json
import shlex
from typing import NamedTuple

from django.conf import settings

PLACEHOLDER = "YOUR_AGENT_KEY"


class Snippet(NamedTuple):
    client: str
    where: str
    text: str


def snippets(key: str | None) -> list[Snippet]:
    key, address = key or PLACEHOLDER, settings.PUBLIC_URL
    url, bearer = f"{address}/mcp", f"Bearer {key}"
    remote = {"url": url, "headers": {"Authorization": bearer}}
    bridge = {
        "command": "secondkey",
        "args": ["connect"],
        "env": {"SECONDKEY_URL": address, "SECONDKEY_KEY": key},
    }
    header = ["--header", f"Authorization: {bearer}"]
    return [
        Snippet(
            "Claude Code",
            "Run this in a terminal.",
            shlex.join(["claude", "mcp", "add", "--transport", "http", "secondkey", url, *header]),
        ),
        Snippet("Cursor", "Put this in ~/.cursor/mcp.json.", _json("mcpServers", remote)),
        Snippet(
            "VS Code",
            "Run “MCP: Open User Configuration”, and add this.",
            _json("servers", {"type": "http", **remote}),
        ),
        Snippet(
            "Codex",
            "Add this to ~/.codex/config.toml.",
            f'[mcp_servers.secondkey]\nurl = "{url}"\nhttp_headers = {{ Authorization = "{bearer}" }}',
        ),
        Snippet(
            "Claude Desktop, and other clients that start a command",
            "Put this in the client's configuration. If it cannot find secondkey, give the full path.",
            _json("mcpServers", bridge),
        ),
        Snippet(
            "REST",
            "This lists the tools that the agent may propose.",
            shlex.join(["curl", f"{address}/api/v1/tools", *header]),
        ),
    ]


def _json(section: str, server: object) -> str:
    return json.dumps({section: {"secondkey": server}}, indent=2)
