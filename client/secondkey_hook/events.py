"""What each hook event does at the gateway."""

import json
import time
from contextlib import suppress
from typing import Any

from secondkey_hook import files, previews, tools
from secondkey_hook.errors import HookError
from secondkey_hook.gateway import Gateway, Refused, find_access
from secondkey_hook.hosts import Json
from secondkey_hook.state import State
from secondkey_hook.watch import Watch

LONGEST_TASK, LONGEST_RESULT = 20_000, 16_000
LONGEST_POLL = 25
MOST_PROPOSALS = 5
# Claude Code sends these as prompts too, but a model wrote them.
NOT_BY_THE_USER = ("<task-notification", "<teammate-message", "<agent-message", "<channel")
STILL_WAITING = (
    "Not executed yet: this call is waiting for a person to approve it at {url} . Show the user that link. "
    "Then make exactly the same call again, which uses the approval. Do not try to do it another way."
)


def handle(event: Json, installed_for: str, watch: Watch, wait: float) -> str:
    """Why the call may not run, if it may not."""
    host, name = watch.host, event["hook_event_name"]
    if host.name != installed_for:
        from secondkey_hook.installing import is_installed

        if is_installed(host):  # its own hook answers, and reviewers are not asked twice
            return ""
    run = f"{host.name}-{event.get('conversation_id') or event['session_id']}"[:200]
    if name == host.prompt:
        _note_prompt(event, State(run))
        return ""
    gateway = Gateway(find_access(installed_for), watch.expect, watch.PATIENCE)
    if name in host.after:
        _report(event, State(run), gateway)
        return ""
    return _ask(event, tools.call_of(event, host), run, gateway, time.monotonic() + wait)


def _note_prompt(event: Json, state: State) -> None:
    """It is sent with the next call, so a prompt never waits for the gateway."""
    prompt = event["prompt"].replace("\0", "")
    if not (event.get("agent_id") or prompt.lstrip().startswith(NOT_BY_THE_USER)):
        state.put("task", "\n\n".join(filter(None, [state.get("task"), prompt]))[-LONGEST_TASK:])
    state.forget_old()


def _ask(event: Json, call: tools.ToolCall, run: str, gateway: Gateway, deadline: float) -> str:
    """Why the call may not run. Empty once it has been claimed."""
    state = State(run)
    request = {"run": run, "tool": call.tool, "task": state.get("task"), "join": True}
    request["on_behalf_of"] = gateway.access.on_behalf_of or None
    for _ in range(MOST_PROPOSALS):
        proposal = call.look()
        answer = gateway.send("POST", "/calls", request | proposal, wait=2, once=True)
        was_held = answer["joined"] or answer["status"] == "pending_approval"
        answer = _decided(answer, gateway, deadline)
        if answer["status"] == "pending_approval":
            return STILL_WAITING.format(url=answer["approval"]["url"])
        if answer["status"] in ("running", "succeeded", "failed", "unreported") and was_held:
            continue  # a twin of this call has used the approval
        if not answer["claimable"]:
            return str(answer["content"]) or "Not executed."
        if was_held and call.look() != proposal:
            continue  # a file or a link has changed since reviewers were asked
        try:
            claim = gateway.send("POST", f"/calls/{answer['id']}/claim", once=True)
        except Refused as refused:
            if refused.status != 409:
                raise
            continue  # a twin was quicker, or it may no longer run. The next answer says which
        if claim["arguments"] != proposal["arguments"]:
            raise HookError("Secondkey allowed other arguments than the agent would run")
        version = proposal.get("preview", {}).get("version")
        # The log should not get a secret. A read that needed a person is likely of one.
        is_private = (call.tool == "read" and was_held) or files.names_secret(claim["arguments"])
        kept = {"call": answer["id"], "claim": claim["claim"], "tool": call.tool, "is_private": is_private}
        state.put(_name_of(event), kept | {"version": version, "paths": claim["arguments"].get("paths")})
        return ""
    raise HookError("its files kept changing, or copies of it kept taking its turn")


def _decided(answer: Json, gateway: Gateway, deadline: float) -> Json:
    """A call that is only queued gets a moment more, so that a short wait denies nothing that is allowed."""
    while not answer["claimable"] and answer["status"] in ("pending_approval", "queued"):
        left = deadline + 5 * (answer["status"] == "queued") - time.monotonic()
        if left < 0.01:
            break
        try:
            answer = gateway.send("GET", f"/calls/{answer['id']}", wait=min(left, LONGEST_POLL))
        except HookError as error:
            if answer["approval"]:
                raise HookError(f"{error}. The call still waits at {answer['approval']['url']} ") from None
            raise
    return answer


def _report(event: Json, state: State, gateway: Gateway) -> None:
    if not (kept := state.get(_name_of(event), take=True)):
        return
    output = event.get("tool_response", event.get("tool_output"))
    error = event.get("error") or event.get("error_message")
    error = error or (output.get("error") if isinstance(output, dict) else None)
    outcome: Json = {"data": _shortened({"error": error} if error else output)}
    if error and (event.get("failure_type") == "permission_denied" or _changed_nothing(kept)):
        outcome = {"error": {"message": _as_text(error)[:2000], "no_effect": True}}
    elif kept["is_private"] or (kept["version"] and not error):  # the diff has said what an edit does
        outcome = {"data": {"error": "It failed."} if error else "Done."}
    gateway.send("POST", f"/calls/{kept['call']}/result", {"claim": kept["claim"], **outcome})


def _changed_nothing(kept: Json) -> bool:
    """A command that fails may still have done something, so its error is its result."""
    with suppress(OSError):
        if kept["version"]:
            return bool(previews.version_of(kept["paths"]) == kept["version"])
    return kept["tool"] in ("read", "fetch")


def _name_of(event: Json) -> str:
    """Gemini CLI gives a call no id."""
    return json.dumps(event.get("tool_use_id") or [event["tool_name"], event["tool_input"]], sort_keys=True)


def _shortened(value: Any) -> Any:
    text = _as_text(value)
    return (
        value if len(text) <= LONGEST_RESULT and "\\u0000" not in json.dumps(value) else text[:LONGEST_RESULT]
    )


def _as_text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).replace("\0", "")
