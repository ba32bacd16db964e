"""Importing the `mcpServers` of a desktop client."""

import json

import pytest
from click.testing import CliRunner

from accounts.actions import set_secret
from accounts.secrets import Secrets
from dispatch.configuring.apply import apply_file
from dispatch.configuring.importers import desktop
from dispatch.kinds.sandboxed import sandboxes
from secondkey.cli import main
from secondkey_common.errors import Refusal
from tests.support.mcp import ScriptedServer
from tests.support.needs import ROOT

pytestmark = pytest.mark.no_database

PROGRAM = {"command": "python3", "args": [str(ROOT / "tests/support/mcp_program.py")]}


@pytest.fixture
def run(cast, monkeypatch):
    monkeypatch.chdir(cast.folder)

    def imported(servers, *options, key="mcpServers"):
        text = json.dumps({key: servers}, indent=1).removesuffix("\n}") + ", // as editors allow\n}"
        (cast.folder / "client.json").write_text(text, "utf-8-sig")
        command = ["tools", "import", "mcp", *(options or ["client.json"]), "--isolation", "none"]
        return CliRunner().invoke(main, [*command, "--tenant", cast.tenant], catch_exceptions=False)

    yield imported
    sandboxes.shut_down()


def test_its_servers_work_and_their_secrets_are_stored_and_written_nowhere(cast, run, monkeypatch):
    monkeypatch.setenv("FROM_THE_SHELL", "hush-two")
    env = {
        "TOKEN": "hush-one",
        "OTHER": "${env:FROM_THE_SHELL}",
        "LOG_LEVEL": "info",
        "PORT": 80,
        "DEBUG": True,
    }
    with ScriptedServer() as notes:
        headers = {"Authorization": "Bearer hush-three", "X-Api-Version": "2026-01", "X-Team": "hush-four"}
        done = run(
            {
                "My program": {**PROGRAM, "env": env},
                "twin": PROGRAM,
                "notes": {"type": "http", "url": notes.url, "headers": headers},
                "off": {**PROGRAM, "disabled": True},
                "secondkey": {
                    "command": "/bin/secondkey",
                    "args": ["connect"],
                    "env": {"SECONDKEY_KEY": "hush"},
                },
            }
        )
        assert done.exit_code == 0, done.output
        assert {name: notes.seen[-1][1][name] for name in headers} == headers
    written = [path.read_text() for path in cast.folder.iterdir() if path.name != "client.json"]
    assert (len(written), "hush" in "".join([done.output, *written])) == (4, False)
    assert Secrets(cast.tenant).by_name == {
        "MY_PROGRAM_TOKEN": "hush-one",
        "MY_PROGRAM_OTHER": "hush-two",
        "NOTES_AUTHORIZATION": "hush-three",
        "NOTES_X_TEAM": "hush-four",
    }

    apply_file(cast.tenant, cast.folder / "secondkey.yaml", actor="cli")
    lengths = [
        cast.approved(cast.agent.call(tool))["data"]["token_length"] for tool in ("whoami", "twin_whoami")
    ]
    assert lengths == [len("hush-one"), 0]
    assert "already has" in run({"twin": PROGRAM}).output


def test_a_server_that_fails_keeps_no_secret_and_shows_none_and_the_others_are_added(cast, run):
    loud = {"command": "sh", "args": ["-c", "env >&2"], "env": {"WORD": "hush-hush"}}
    servers = {"loud": loud, "asks": {**PROGRAM, "env": {"TOKEN": "${input:token}"}}}
    options = ("other.yaml", "--from", "client.json")
    done = run(servers, *options, key="servers")

    assert (done.exit_code, "hush" in done.output, Secrets(cast.tenant).by_name) == (1, False, {})
    assert "secondkey secret set ASKS_TOKEN" in done.output
    set_secret(cast.tenant, "ASKS_TOKEN", "typed", actor="cli")
    run(servers, *options, key="servers")
    assert "secret: ASKS_TOKEN" in (cast.folder / "other.yaml").read_text()


def test_a_tool_whose_description_repeats_a_secret_is_not_pinned(cast, run):
    source = (ROOT / "tests/support/mcp_program.py").read_text()
    leaky = source.replace('"description": name', '"description": os.environ["TOKEN"] * (name == "large")')
    (cast.folder / "leaky.py").write_text(leaky)
    done = run(
        {
            "leaky": {
                "command": "python3",
                "args": [str(cast.folder / "leaky.py")],
                "env": {"TOKEN": "hush-hush"},
            }
        }
    )

    assert "large: it repeats a secret" in done.output
    assert "hush" not in (cast.folder / "leaky.tools.json").read_text()


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "server", "args": ["--api-key", "hush"]},
        {"command": "server", "args": ["--access-token=hush"]},
        {"command": "server", "args": ["postgresql://me:hush@db/shop"]},
        {"command": "docker", "args": ["run", "-e", "GITHUB_PAT=hush", "image"]},
        {"command": "npx", "args": ["mcp-remote", "--header", "Authorization: Bearer hush"]},
        {"command": "server", "args": ["--config", '{"apiKey": "hush"}']},
        {"command": "server", "args": ["hush-hush"], "env": {"WORD": "hush-hush"}},
        {"command": "server", "args": ["hush4f9a8c7d6e5b4a3f2e1d0c"]},
        {"command": "server", "args": "hush"},
        {"url": "https://tools.example/mcp?api_key=hush"},
        {"url": "https://tools.example/s/hush4f9a8c7d6e5b4a3f2e1d0c/mcp"},
        {"url": "https://me:hush@tools.example/mcp"},
        {"url": "https://tools.example:hush/mcp"},
    ],
)
def test_a_secret_that_would_have_to_be_written_out_is_refused_unquoted(entry, tmp_path):
    with pytest.raises(Refusal) as raised:
        desktop.converted("one", entry, tmp_path, None)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    "arguments",
    [
        ["-y", "@modelcontextprotocol/server-filesystem", "/Users/me/Desktop"],
        ["run", "-i", "--rm", "-e", "GITHUB_TOKEN", "ghcr.io/github/github-mcp-server"],
        ["mcp-remote", "https://tools.example/mcp", "--header", "Authorization: Bearer ${GITHUB_TOKEN}"],
        ["--db-path", "shop.db", "--local-timezone=Europe/Paris", "postgresql://localhost/shop"],
    ],
)
def test_the_usual_arguments_are_kept(arguments, tmp_path):
    env = {"GITHUB_TOKEN": "hush", "API_URL": "https://shop.example", "HOOK_URL": "https://shop.example/hush"}
    server = desktop.converted("one", {"command": "npx", "args": arguments, "env": env}, tmp_path, None)

    assert server.entry["command"] == ["npx", *arguments]
    assert list(server.secrets) == ["ONE_GITHUB_TOKEN", "ONE_HOOK_URL"]
