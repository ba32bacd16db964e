"""From the arguments that a model wrote to those that policy judges: their own names, and no slips."""

from contextlib import suppress
from dataclasses import dataclass, replace

from dispatch.calls import admission
from dispatch.catalog.in_force import Tool
from dispatch.policy.endings import Ending
from dispatch.policy.facts import Json
from dispatch.values.dialects import bounded_time
from dispatch.values.faults import path_under
from dispatch.values.names import renamed
from dispatch.values.paths import Path, leaves, spell
from dispatch.values.patterns import Undecided
from dispatch.values.redaction import Redactor
from dispatch.values.repair import drop_optional_nulls, optional_nulls, repair


@dataclass(frozen=True)
class Mended:
    arguments: Json
    repairs: list[str]
    fault: Ending | None


def with_own_names(tool: Tool, arguments: Json) -> Json:
    """StrictError if a field is given under both its names."""
    if own := {alias: name for name, alias in tool.input.aliases.items()}:
        arguments = renamed(arguments, own)
    return arguments


def mend(tool: Tool, sent: Json, *, strict: bool = False) -> Mended:
    """`strict`: the model was shown a schema in which null stands for an absent field."""
    arguments, aliases = with_own_names(tool, sent), _names_seen(tool, sent)
    if not (fault := admission.misfit(tool, arguments, aliases)):
        return Mended(arguments, [], None)

    def means_absent(path: Path) -> bool:
        if strict or not tool.config.repair:
            return strict
        return tool.config.effect == "read" or tool.input.defaults_to_null(path)

    with bounded_time(), suppress(Undecided):
        # A null can hide which form of a union was meant, and a string can hide a null.
        mended, repairs = drop_optional_nulls(arguments, tool.input, means_absent)
        mended, read = repair(mended, tool.input) if tool.config.repair else (mended, [])
        mended, dropped = drop_optional_nulls(mended, tool.input, means_absent) if read else (mended, [])
        repairs += read + dropped
        left = admission.misfit(tool, mended, aliases) if repairs else fault
        return Mended(mended, repairs, left and _with_advice_on_nulls(left, tool, mended, aliases))
    return Mended(arguments, [], fault)


def _names_seen(tool: Tool, sent: Json) -> dict[str, str]:
    """Every listing has the aliases. A caller that uses a field's own name has read the catalog instead."""
    aliases = tool.input.aliases
    return {} if aliases and any(step in aliases for path, _ in leaves(sent) for step in path) else aliases


def _with_advice_on_nulls(fault: Ending, tool: Tool, arguments: Json, aliases: dict[str, str]) -> Ending:
    if tool.config.effect == "read" or not (nulls := optional_nulls(arguments, tool.input)):
        return fault
    names = ", ".join(spell(path_under(path, aliases)) for path in nulls[: admission.MAX_ERRORS_TOLD])
    advice = (
        f'In a write, null could mean "clear it", so it is not ignored. To set nothing, leave out {names}.'
    )
    return replace(fault, message=f"{fault.message}. {Redactor().text(advice)}")
