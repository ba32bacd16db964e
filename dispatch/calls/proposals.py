"""Reading what a model proposed. It can be slow, so it is done before any transaction begins."""

import json
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from accounts.secrets import Secrets
from dispatch.calls import mending
from dispatch.calls.envelope import Envelope
from dispatch.calls.evidence import logged_arguments
from dispatch.calls.finish_reasons import is_complete
from dispatch.calls.job import agent_facts, circumstances, marked_values
from dispatch.catalog.discovery import is_offered, visible_tools
from dispatch.catalog.in_force import Catalog, Tool
from dispatch.catalog.kind import Inspection
from dispatch.models import Run
from dispatch.policy import endings, wording
from dispatch.policy.endings import Ending
from dispatch.policy.facts import Facts
from dispatch.policy.rules import decide
from dispatch.values.paths import shorten
from dispatch.values.redaction import Redactor
from dispatch.values.slips import mended_arguments
from dispatch.values.strict import StrictError, canonical, read_arguments, sanitize
from secondkey_common.errors import Refusal

LONGEST_NAME = 200
_NO_RUN_YET = Run()


@dataclass(frozen=True)
class Proposal:
    """What the model said. None of it is trusted."""

    tool: str
    arguments: Any = None
    provider_id: str = ""
    strict: bool = False  # it was shown a strict schema, in which null stands for an absent field
    echo: dict[str, Any] = field(default_factory=dict)  # what the provider wants repeated in a late answer
    turn: str = ""  # names the model's message, when the application knows it
    finish_reason: str | None = None  # the provider's word for why that message ended
    preview: Inspection | None = None  # from the application, for an external tool

    @property
    def as_sent(self) -> str:
        """Before any repair, so that the same request is recognised under any catalog."""
        try:
            return canonical(read_arguments(self.arguments))
        except StrictError:
            return ascii(self.arguments)  # it may be huge, and is only hashed


@dataclass
class Reading:
    """A proposal, resolved against the catalog, normalised and validated."""

    proposal: Proposal
    name: str
    tool: Tool | None = None
    arguments: dict[str, Any] | None = None
    text: str = ""  # the arguments in canonical form
    repairs: list[str] = field(default_factory=list)
    fault: Ending | None = None
    facts: Facts | None = None  # of a call with no fault, but for its run, which is not yet locked
    similar: list[Tool] = field(default_factory=list)  # for an unknown name: what it may have meant

    @property
    def is_write(self) -> bool:
        """A misspelt write counts, so that the writes which were to follow it do not run without it."""
        meant = self.tool or next(iter(self.similar), None)
        return bool(meant and meant.config.effect == "write")


def read(envelope: Envelope, proposal: Proposal) -> Reading:
    catalog, agent = envelope.caller.catalog, agent_facts(envelope.caller.agent)
    tool = catalog.find(proposal.tool)
    # A tool that this agent can never use is, to it, a tool that does not exist.
    if tool and is_offered(tool, agent) and tool.policy.is_in(envelope.toolset):
        if proposal.preview and not tool.kind.runs_in_client:
            raise Refusal("Only a call to an `external` tool can carry a preview.")
        reading = _read_arguments(proposal, tool.name, tool)
        if not reading.fault:
            reading.facts = _facts(envelope, tool, reading)
        return reading
    name = Redactor().text(sanitize(proposal.tool[: 2 * LONGEST_NAME]))[:LONGEST_NAME]
    visible = {each.name: each for each in visible_tools(catalog, agent, toolset=envelope.toolset)}
    reading = _read_arguments(proposal, name, None)
    reading.arguments = reading.arguments and _as_redaction_knows(reading.arguments, catalog)
    reading.similar = [visible[near] for near in get_close_matches(name, visible)]
    return reading


def unknown_tool(catalog: Catalog, run: Run, reading: Reading) -> Ending:
    names = [tool.name for tool in reading.similar if catalog.in_toolset(tool.name, run.toolset)]
    hint = f" Did you mean {names[0]}?" if names else ""
    return replace(wording.UNKNOWN_TOOL, message=wording.UNKNOWN_TOOL.message + hint)


def work_ahead(tool: Tool, facts: Facts, secrets: Secrets) -> None:
    """What grows with the arguments is remembered with the facts, so the write lock is not held for it."""
    decide(tool.policy, facts)
    marked_values(tool, facts)
    logged_arguments(tool, facts, secrets)


def _as_redaction_knows(arguments: dict[str, Any], catalog: Catalog) -> dict[str, Any] | None:
    """A misspelt tool's arguments are logged, and an alias must not hide a secret field from redaction."""
    try:
        for tool in catalog.tools.values():
            if tool.config.redact or tool.kind.secret_paths():
                arguments = mending.with_own_names(tool, arguments)
    except StrictError:
        return None
    return arguments


def _facts(envelope: Envelope, tool: Tool, reading: Reading) -> Facts:
    facts = Facts(
        args=json.loads(reading.text),
        tool=tool.facts,
        principal=json.loads(canonical(envelope.principal)),
        **circumstances(envelope.caller.agent, _NO_RUN_YET),
    )
    work_ahead(tool, facts, envelope.secrets)
    return facts


def _read_arguments(proposal: Proposal, name: str, tool: Tool | None) -> Reading:
    reading = _validated(proposal, name, tool)
    if not is_complete(proposal.finish_reason):
        reading.fault = wording.incomplete(shorten(sanitize(proposal.finish_reason)))
    return reading


def _validated(proposal: Proposal, name: str, tool: Tool | None) -> Reading:
    raw, may_repair = proposal.arguments, tool and tool.config.repair
    try:
        arguments, slips = mended_arguments(raw) if may_repair else (read_arguments(raw), [])
        if tool is None:
            return Reading(proposal, name, None, arguments, canonical(arguments))
        mended = mending.mend(tool, arguments, strict=proposal.strict)
    except StrictError as error:
        fault = endings.invalid("invalid_json", Redactor().text(str(error)))
        return Reading(proposal, name, tool, text=proposal.as_sent, fault=fault)
    arguments, repairs = mended.arguments, slips + mended.repairs
    return Reading(proposal, name, tool, arguments, canonical(arguments), repairs, mended.fault)
