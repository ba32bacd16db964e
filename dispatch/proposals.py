"""Reading what a model proposed. It can be slow, so it is done before any transaction begins."""

from dataclasses import dataclass, field
from typing import Any

from dispatch import admission, endings
from dispatch.catalog import Tool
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
            return canonical(sanitize(self.arguments))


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


def read(envelope: Envelope, proposal: Proposal) -> Reading:
    caller = envelope.caller
    tool = admission.usable_tool(caller.catalog, proposal.tool, agent_facts(caller.agent), envelope.toolset)
    name = tool.name if tool else Redactor().text(sanitize(proposal.tool[: 2 * LONGEST_NAME]))[:LONGEST_NAME]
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
