"""Each agent's hook protocol: its events, its answers and its settings."""

from collections.abc import Callable
from types import SimpleNamespace

TYPE_CHECKING = False  # importing `typing` would slow the answer after every tool
if TYPE_CHECKING:
    from typing import Any

Json = dict[str, "Any"]


def _claude_denial(reason: str) -> Json:
    """Codex takes the same, and runs the tool if there is any further field."""
    decision = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": reason,
    }
    return {"hookSpecificOutput": decision}


class Host(SimpleNamespace):
    name: str
    title: str
    prompt: str  # the names of its events
    before: str
    after: tuple[str, ...]
    denial: Callable[[str], Json]
    # No objection. Where it can be said, this is not `allow`, which would skip the agent's own prompt.
    passing: Json | None
    wait: float  # within the timeout that it has by default
    settings: str  # under the home folder
    home_variable: str = ""  # names a folder that takes the place of the first in `settings`
    project_variable: str = ""
    fail_closed: Json = {}
    allows_comments: bool = False  # in its settings. Another agent may skip such a file, hooks and all
    ticks: int = 1  # of its timeouts, in a second


HOSTS = {
    host.name: host
    for host in (
        Host(
            name="claude",
            title="Claude Code",
            prompt="UserPromptSubmit",
            before="PreToolUse",
            after=("PostToolUse", "PostToolUseFailure"),
            denial=_claude_denial,
            passing=None,
            wait=300,
            settings=".claude/settings.json",
            home_variable="CLAUDE_CONFIG_DIR",
            project_variable="CLAUDE_PROJECT_DIR",
            fail_closed={"onFailure": "block"},
        ),
        Host(
            name="codex",
            title="Codex",
            prompt="UserPromptSubmit",
            before="PreToolUse",
            after=("PostToolUse",),
            denial=_claude_denial,
            passing={},
            wait=300,
            settings=".codex/hooks.json",
            home_variable="CODEX_HOME",
        ),
        Host(
            name="cursor",
            title="Cursor",
            prompt="beforeSubmitPrompt",
            before="preToolUse",
            after=("postToolUse", "postToolUseFailure"),
            denial=lambda reason: {"permission": "deny", "user_message": reason, "agent_message": reason},
            passing={"permission": "allow"},  # it takes anything less for a failure
            wait=15,
            settings=".cursor/hooks.json",
            fail_closed={"failClosed": True},
        ),
        Host(
            name="gemini",
            title="Gemini CLI",
            prompt="BeforeAgent",
            before="BeforeTool",
            after=("AfterTool",),
            denial=lambda reason: {"decision": "deny", "reason": reason},
            passing={},
            wait=45,
            settings=".gemini/settings.json",
            project_variable="GEMINI_PROJECT_DIR",
            allows_comments=True,
            ticks=1000,
        ),
    )
}
