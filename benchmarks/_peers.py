"""Other gateways, each in a scratch environment and tuned in its own favour."""

import os
import secrets
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks._load import Target, wait_for_port
from tests.support.clients import http
from tests.support.ports import free_port
from tests.support.processes import Process

CONTEXTFORGE = ("mcp-contextforge-gateway==1.1.0", "psycopg[binary]")
FASTMCP = ("fastmcp~=4.2.0",)
SWITCHED_OFF = """
    RATE_LIMITING_ENABLED RATE_LIMITING_REDIS_ENABLED OTEL_ENABLE_OBSERVABILITY MCPGATEWAY_CATALOG_ENABLED
    MCPGATEWAY_CATALOG_AUTO_HEALTH_CHECK MCPGATEWAY_A2A_ENABLED LLMCHAT_ENABLED DCR_ENABLED
    OAUTH_DISCOVERY_ENABLED
"""
SECRETS = """
    JWT_SECRET_KEY AUTH_ENCRYPTION_SECRET BASIC_AUTH_PASSWORD PLATFORM_ADMIN_PASSWORD DEFAULT_USER_PASSWORD
"""
PROXY = """
import sys
from fastmcp.server import create_proxy
create_proxy(sys.argv[1]).run(
    transport="http", port=int(sys.argv[2]), stateless_http=True, json_response=True,
    log_level="error", show_banner=False
)
"""


def installed(python, packages):
    """Kept between runs, because installing takes longer than measuring."""
    home = (
        Path(tempfile.gettempdir())
        / f"secondkey-peer-{os.getuid()}-{packages[0].partition('=')[0].strip('~')}"
    )
    uv, env = [sys.executable, "-m", "uv", "-q"], {"UV_SYSTEM_CERTS": "1", **os.environ}
    if not (home / "ready").exists():
        subprocess.run([*uv, "venv", "--clear", "--python", python, home], env=env, check=True)
        subprocess.run(
            [*uv, "pip", "install", "--python", home / "bin/python", *packages], env=env, check=True
        )
        (home / "ready").touch()
    return home / "bin/python"


def tuned(folder):
    """Both peers load the trusted certificates again for every call, so they are given only one."""
    one = ssl.create_default_context().get_ca_certs(binary_form=True)[0]
    (folder / "one.pem").write_text(ssl.DER_cert_to_PEM_cert(one))
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "SSL_CERT_FILE": str(folder / "one.pem")}


def contextforge(stack, folder, python, database_url, upstream):
    python, port = installed(python, CONTEXTFORGE), free_port()
    env = tuned(folder) | dict.fromkeys(SWITCHED_OFF.split(), "false")
    env |= {name: secrets.token_urlsafe(39) for name in SECRETS.split()}
    env |= {"HOST": "127.0.0.1", "SSRF_ALLOW_LOCALHOST": "true", "CACHE_TYPE": "memory", "DB_POOL_SIZE": "40"}
    env |= {"LOG_LEVEL": "ERROR", "DATABASE_URL": database_url.replace("postgresql:", "postgresql+psycopg:")}
    serve = [python, "-m", "uvicorn", "mcpgateway.main:app", "--port", str(port), "--no-access-log"]
    wait_for_port(port, stack.enter_context(Process(serve, env=env, cwd=folder)))
    mint = [
        python,
        "-m",
        "mcpgateway.utils.create_jwt_token",
        "-u",
        "admin@example.com",
        "--admin",
        "-e",
        "120",
    ]
    token = subprocess.run(
        mint, env=env, cwd=folder, capture_output=True, text=True, check=True
    ).stdout.split()[-1]

    rest = {"name": "plain", "url": f"{upstream}/echo", "integration_type": "REST", "request_type": "POST"}
    rest |= {
        "description": "Echo.",
        "input_schema": {"type": "object", "properties": {"n": {"type": "integer"}}},
    }
    for route, body in (
        ("tools", {"tool": rest}),
        ("gateways", {"name": "up", "url": f"{upstream}/mcp", "transport": "STREAMABLEHTTP"}),
    ):
        response = http().post(
            f"http://127.0.0.1:{port}/{route}", json=body, headers={"Authorization": f"Bearer {token}"}
        )
        assert response.is_success, response.text
    return [
        Target("ContextForge, MCP to HTTP tool", port, "/mcp", "plain", token),
        Target("ContextForge, MCP to MCP tool", port, "/mcp", "up-echo", token),
    ]


def fastmcp(stack, folder, python, upstream):
    port, env = free_port(), tuned(folder) | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    command = [installed(python, FASTMCP), "-c", PROXY, f"{upstream}/mcp", str(port)]
    wait_for_port(port, stack.enter_context(Process(command, env=env, cwd=folder)))
    return Target("FastMCP proxy, MCP to MCP tool", port, "/mcp", "echo")
