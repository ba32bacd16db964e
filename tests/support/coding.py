"""A coding agent's machine: a home folder, a project, and `secondkey-hook` as each agent runs it."""

import json
import os
import secrets
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from tests.support.needs import ROOT

POLICY = files("dispatch.configuring").joinpath("coding.yaml").read_text()
EVENTS = {
    "claude": ("UserPromptSubmit", "PreToolUse", "PostToolUse"),
    "codex": ("UserPromptSubmit", "PreToolUse", "PostToolUse"),
    "cursor": ("beforeSubmitPrompt", "preToolUse", "postToolUse"),
    "gemini": ("BeforeAgent", "BeforeTool", "AfterTool"),
}
SHELLS = {"claude": "Bash", "codex": "Bash", "cursor": "Shell", "gemini": "run_shell_command"}


def reason_in(host, output):
    """None if the hook raised no objection. Any other shape than the host's own fails the test."""
    if output == {"claude": "", "cursor": '{"permission": "allow"}\n'}.get(host, "{}\n"):
        return None
    answer = json.loads(output)
    if host == "cursor":
        reason = answer["agent_message"]
        assert answer == {"permission": "deny", "user_message": reason, "agent_message": reason}
    elif host == "gemini":
        reason = answer["reason"]
        assert answer == {"decision": "deny", "reason": reason}
    else:
        reason = answer["hookSpecificOutput"]["permissionDecisionReason"]
        said = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        }
        assert answer == {"hookSpecificOutput": said}
    assert reason
    return reason


class Machine:
    def __init__(self, folder, url="", key="", host="claude"):
        self.host, self.home = host, Path(folder).resolve() / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "SECONDKEY_URL": url,
            "SECONDKEY_KEY": key,
        }

    def command(self, *words, given=""):
        return subprocess.run(
            [sys.executable, "-m", "secondkey_hook", *map(str, words)],
            input=given,
            env=self.env,
            cwd=ROOT / "client",
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )

    def event(self, step, **fields):
        """With the fields that the host's documents give."""
        common = {
            "hook_event_name": EVENTS[self.host][step],
            "transcript_path": None,
            "cwd": str(self.project),
        }
        if self.host == "cursor":
            common |= {
                "conversation_id": "c1",
                "cursor_version": "3.1",
                "workspace_roots": [str(self.project)],
            }
        else:
            common |= {"session_id": "c1"}
        return common | fields

    def send(self, event, wait=0):
        ran = self.command(self.host, "--wait", wait, given=json.dumps(event))
        assert (ran.returncode, ran.stderr) == (0, "")
        return ran.stdout

    def prompt(self, text):
        return self.send(self.event(0, prompt=text))

    def before(self, tool, wait=0, **given):
        """The reason that it was denied, or None."""
        ids = {} if self.host == "gemini" else {"tool_use_id": secrets.token_hex(8)}
        self.last = {"tool_name": tool, "tool_input": given, **ids}
        return reason_in(self.host, self.send(self.event(1, **self.last), wait))

    def shell(self, command, wait=0):
        return self.before(SHELLS[self.host], wait, command=command)

    def after(self, output=None, **fields):
        result = {"tool_output" if self.host == "cursor" else "tool_response": output}
        return self.send(self.event(2, **self.last, **result) | fields)


def guarded_machine(cast, host="claude"):
    cast.apply(POLICY)
    agent = cast.new_agent("laptop", roles=["coding"])
    machine = Machine(cast.folder, agent.url, agent.bearer, host)
    machine.agent = agent
    return machine
