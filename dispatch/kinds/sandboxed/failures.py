"""What each bad end of a sandboxed step means for the model, and whether it may have had an effect."""

import re

from dispatch.catalog.kind import Failure
from dispatch.catalog.schema.tools import ToolConfig
from dispatch.kinds.absence import sounds_gone
from dispatch.kinds.http.answers import TRY_AGAIN, retry_after
from sandbox.egress import Denied, is_refusal
from sandbox.errors import Busy, Missing, Unavailable
from sandbox.profile import MB
from sandbox.step import Reply, Step

SMALLER = "Try a smaller request."
# What code raises when it takes for granted a row or an entry that is not there.
LOOKUP_ERRORS = ("KeyError", "IndexError", "LookupError", "StopIteration", "TypeError", "AttributeError")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")


def size(count: int) -> str:
    return f"{count / MB:g} MB" if count >= MB else f"{count / 1024:g} KB"


def unavailable(error: Unavailable, isolation: str, *, quickly: bool) -> Failure:
    """`quickly`: it failed without a long wait, so asking again costs little."""
    if isinstance(error, Missing):
        message = f"This tool's sandbox ({isolation}) is not set up. An operator must run `secondkey doctor`."
    elif isinstance(error, Busy):
        message = "Every sandbox is busy. Try again shortly."
    else:
        message = f"This tool's sandbox ({isolation}) could not be started. Try again later."
    outage = not isinstance(error, Missing)
    return Failure(
        "sandbox", "sandbox_unavailable", message, no_effect=True, transient=quickly and outage, outage=outage
    )


def declared(code: object, message: object) -> Failure:
    """The tool has said that it failed with no effect."""
    valid = isinstance(code, str) and _NAME.fullmatch(code)
    text = message[:4000] if isinstance(message, str) and message else "The tool declined."
    return Failure("tool", str(code) if valid else "tool_error", text, no_effect=True)


def failure_of(reply: Reply, step: Step, tool: ToolConfig, *, unchanged: bool) -> Failure:
    """`unchanged`: the host knows that the step altered nothing outside the sandbox, nor in a kept one.

    Even so, only a refused request counts as no effect. A crash or a limit is never taken as one.
    """
    if reply.outcome == "fail":
        return declared(reply.text("code"), reply.text("message"))
    if reply.outcome == "unstarted":
        return Failure("tool", "tool_error", "The tool's program could not be started.", no_effect=unchanged)
    if reply.outcome == "http":
        return _request_failed(reply, step, unchanged)
    if reply.outcome in ("raised", "status") and (refused := step.tunnels.failure):
        if isinstance(refused, Denied):
            return Failure("sandbox", "egress_denied", refused.message, no_effect=unchanged)
        return Failure("tool", "unreachable", refused.message, no_effect=unchanged, transient=True)
    error_class, code, message = _ending(reply, step, tool)
    transient = reply.outcome == "lost" or (reply.outcome == "timeout" and tool.idempotent)
    outage = reply.outcome in ("timeout", "stopped") or (reply.outcome == "raised" and _may_pass(reply, step))
    return Failure(error_class, code, message, transient=transient, outage=outage)


def _may_pass(reply: Reply, step: Step) -> bool:
    """A driver or an SDK tells of an outage by an exception, and of a deleted resource too."""
    last, name = step.last_response, reply.text("exception")
    if last and last.status >= 400:
        return last.status not in (404, 410)
    return not (name in LOOKUP_ERRORS or sounds_gone(name))


def _ending(reply: Reply, step: Step, tool: ToolConfig) -> tuple[str, str, str]:
    profile, limits = step.box.profile, step.limits
    stopped = {
        "memory": ("out_of_memory", f"it needed more than its {size(profile.memory)} of memory. {SMALLER}"),
        "pids": ("too_many_processes", f"it needed more than {profile.pids} processes and threads."),
        "disk": ("disk_full", f"it filled its {size(profile.disk)} of scratch disk. {SMALLER}"),
        "cpu": ("cpu_limit", f"it used all of its processor time. {SMALLER}"),
        "output": ("output_too_large", f"it produced more than {size(limits.output)} of output. {SMALLER}"),
        "transfer": ("transfer_too_large", f"it moved more than {size(limits.transfer)} through tunnels."),
        "garbled": ("protocol_error", "its sandbox sent something that could not be read."),
        "lost": ("sandbox_unavailable", "its sandbox was lost."),
        "stopped": ("sandbox_unavailable", "its sandbox was shut down."),
    }
    if reply.outcome in stopped:
        code, reason = stopped[reply.outcome]
        return "sandbox", code, f"The tool was stopped: {reason}"
    if reply.outcome == "timeout":
        return "tool", "timeout", f"The tool was stopped after {tool.timeout:g} seconds. {SMALLER}"
    if reply.outcome == "raised":
        name = reply.text("exception")
        return "tool", "tool_error", f"The tool failed with {name if _NAME.fullmatch(name) else 'an error'}."
    status = reply.number("exit_code")
    return (
        "tool",
        "tool_error",
        "The tool ended unexpectedly" + (f", with status {status}." if status else "."),
    )


def _request_failed(reply: Reply, step: Step, unchanged: bool) -> Failure:
    """`ctx.http` raised, and the tool did not catch it."""
    reason, status = reply.text("reason"), reply.number("status")
    if reason == "denied":
        return Failure(
            "sandbox", "egress_denied", "The tool made a request that it is not allowed to.", unchanged
        )
    last = step.last_response
    wait = retry_after(last) if last and last.status == status and status in (403, *TRY_AGAIN) else None
    code, message, transient = {
        "unreachable": ("unreachable", "could not be reached", True),
        "timeout": ("timeout", "did not answer in time", True),
        "too_large": ("tool_error", "gave an answer that is too large", False),
        "status": ("tool_error", f"answered with HTTP {status}", status in TRY_AGAIN or wait is not None),
    }.get(reason, ("tool_error", "broke off the connection", True))
    definite = reason == "unreachable" or (reason == "status" and is_refusal(status or 0))
    return Failure("tool", code, f"The tool's service {message}.", unchanged and definite, transient, wait)
