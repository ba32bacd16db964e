"""The vendors' own programs, against a scripted model on loopback, in a home folder of their own.

SECONDKEY_TEST_CLAUDE and SECONDKEY_TEST_CODEX name the programs. They are not part of the project.
"""

import json
import os
import subprocess

import pytest

from dispatch.models import Call
from tests.support.coding import guarded_machine
from tests.support.reviewing import reviewing
from tests.support.upstream import scripted_upstream

pytestmark = pytest.mark.no_database

CODEX_CONFIG = """model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{plugins = false, apps = false}}
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
"""


def program(name):
    return os.environ.get(name) or pytest.skip(f"needs a vendor's program (set {name})")


def stream(*events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return 200, text.encode(), {"Content-Type": "text/event-stream"}


def anthropic_model(steps):
    def answer(seen):
        body = json.loads(seen.body)
        at = sum(message["role"] == "assistant" for message in body["messages"])
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if is_call := body.get("tools") and at < len(steps):
            block = {"type": "tool_use", "id": f"toolu_{at}", "name": steps[at][0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(steps[at][1])}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {
            "id": f"msg_{at}",
            "role": "assistant",
            "model": body["model"],
            "content": [],
            "usage": usage,
        }
        return stream(
            {"type": "message_start", "message": {"type": "message", **message}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use" if is_call else "end_turn"},
                "usage": usage,
            },
            {"type": "message_stop"},
        )

    return answer


def openai_model(steps):
    def answer(seen):
        at = sum(item.get("type", "").endswith("_output") for item in json.loads(seen.body)["input"])
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if at < len(steps):
            name, given = steps[at]
            item = {
                "type": "function_call",
                "name": name,
                "call_id": f"call_{at}",
                "arguments": json.dumps(given),
            }
            item |= {"type": "custom_tool_call", "input": given} if name == "apply_patch" else {}
        return stream(
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{at}"}},
        )

    return answer


def drive(cast, machine, model, command, **env):
    """Whatever names `refused` is rejected, and the rest is approved. Gives each call's tool and status."""
    assert machine.command("install", machine.host).returncode == 0
    # Any other address goes to the scripted server too, which refuses it.
    env |= {"HTTPS_PROXY": model.url, "HTTP_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
    env |= {"HOME": str(machine.home), "PATH": os.environ["PATH"]}
    with reviewing(cast, lambda arguments: "refused" not in json.dumps(arguments)):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        ran = subprocess.run([*command, "Tidy up."], cwd=machine.project, env=env, check=False, **options)
    assert "Done." in ran.stdout, ran.stdout + ran.stderr
    calls = list(Call.objects.filter(tenant=cast.tenant).order_by("id"))
    assert calls[0].run.task == "Tidy up."
    return calls


def test_claude_code(cast):
    claude, machine = program("SECONDKEY_TEST_CLAUDE"), guarded_machine(cast, "claude")
    notes = str(machine.project / "notes.txt")
    steps = [
        ("Write", {"file_path": notes, "content": "one\n"}),
        ("Edit", {"file_path": notes, "old_string": "one", "new_string": "two"}),
        ("Bash", {"command": "cat notes.txt missing"}),
        ("Bash", {"command": "touch approved"}),
        ("Bash", {"command": "touch refused"}),
        (
            "Bash",
            {"command": "git init declined"},
        ),  # a reviewer approves it, and Claude Code's own rules do not
    ]
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    with scripted_upstream() as model:
        model.routes["POST /v1/messages"] = anthropic_model(steps)
        command = [claude, "--permission-mode", "acceptEdits", "--allowedTools=Bash(touch *)", "-p"]
        env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted", **dict.fromkeys(quiet, "1")}
        calls = drive(cast, machine, model, command, **env)

    assert [call.status for call in calls] == ["succeeded"] * 4 + ["rejected", "running"]
    assert sorted(each.name for each in machine.project.iterdir()) == ["approved", "notes.txt"]
    assert b"A reviewer rejected" in model.seen[-1].body


def test_codex(cast):
    codex, machine = program("SECONDKEY_TEST_CODEX"), guarded_machine(cast, "codex")
    (machine.project / "sub").mkdir()
    steps = [
        ("apply_patch", "*** Begin Patch\n*** Add File: notes.txt\n+one\n*** End Patch\n"),
        ("apply_patch", "*** Begin Patch\n*** Add File: refused.env\n+one\n*** End Patch\n"),
        ("exec_command", {"cmd": "touch approved", "workdir": str(machine.project / "sub")}),
        ("exec_command", {"cmd": "touch refused"}),
    ]
    with scripted_upstream() as model:
        model.routes["POST /v1/responses"] = openai_model(steps)
        (machine.home / ".codex").mkdir()
        (machine.home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=model.url))
        options = [
            "--skip-git-repo-check",
            "--sandbox",
            "danger-full-access",
            "--dangerously-bypass-hook-trust",
        ]
        calls = drive(cast, machine, model, [codex, "exec", *options])

    assert [call.status for call in calls] == ["succeeded", "rejected", "succeeded", "rejected"]
    assert sorted(each.name for each in machine.project.rglob("*")) == ["approved", "notes.txt", "sub"]
    assert json.loads(calls[2].arguments)["cwd"] == str(machine.project / "sub")
