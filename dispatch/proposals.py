"""Reading what a model proposed. It can be slow, so it is done before any transaction begins."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from dispatch import admission, endings
from dispatch.catalog import Tool
from dispatch.discovery import visible_tools
from dispatch.endings import Ending
from dispatch.envelope import Envelope
from dispatch.facts import agent_facts
from dispatch.values.redaction import Redactor
from dispatch.values.repair import drop_optional_nulls, repair
from dispatch.values.strict import StrictError, canonical, read_arguments, sanitize

LONGEST_NAME = 200


@dataclass(frozen=True)
class Proposal:
    """What the model said. None of it is trusted."""

    tool: str
    arguments: Any = None
    provider_id: str = ""
    strict: bool = False  # it was shown a strict schema, in which null stands for an absent field
    echo: dict[str, Any] = field(default_factory=dict)  # what the provider wants repeated in a late answer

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
    similar: list[Tool] = field(default_factory=list)  # for an unknown name: what it may have meant

    @property
    def is_write(self) -> bool:
        """A misspelt write counts, so that the writes which were to follow it do not run without it."""
        meant = self.tool or next(iter(self.similar), None)
        return bool(meant and meant.config.effect == "write")


def read(envelope: Envelope, proposal: Proposal) -> Reading:
    catalog, agent = envelope.caller.catalog, agent_facts(envelope.caller.agent)
    if tool := admission.usable_tool(catalog, proposal.tool, agent, envelope.toolset):
        return _read_arguments(proposal, tool.name, tool)
    name = Redactor().text(sanitize(proposal.tool[: 2 * LONGEST_NAME]))[:LONGEST_NAME]
    visible = {each.name: each for each in visible_tools(catalog, agent, toolset=envelope.toolset)}
    reading = _read_arguments(proposal, name, None)
    reading.similar = [visible[near] for near in get_close_matches(name, visible)]
    return reading


def _read_arguments(proposal: Proposal, name: str, tool: Tool | None) -> Reading:
    try:
        arguments = read_arguments(proposal.arguments)
    except StrictError as error:
        fault = endings.invalid("invalid_json", Redactor().text(str(error)))
        return Reading(proposal, name, tool, text=proposal.as_sent, fault=fault)

    repairs: list[str] = []
    misfit = admission.misfit(tool, arguments) if tool else None
    if tool and misfit:
        for mend, is_wanted in ((drop_optional_nulls, proposal.strict), (repair, tool.config.repair)):
            arguments, made = mend(arguments, tool.input) if is_wanted else (arguments, [])
            repairs += made
        misfit = admission.misfit(tool, arguments) if repairs else misfit
    return Reading(proposal, name, tool, arguments, canonical(arguments), repairs, misfit)
