"""What `apply` asks of marks and trusted values. A misspelt mark would guard nothing."""

import re
from collections.abc import Iterator

from dispatch.catalog.expression_checks import Slot
from dispatch.catalog.in_force import Catalog, Tool
from dispatch.catalog.problems import Problem, suggestion, warning
from dispatch.policy.facts import UNTRUSTED


def vouching_problems(catalog: Catalog, tools: list[Tool]) -> Iterator[Problem]:
    for tool in tools:
        yield from _tool_problems(tool)
    for index, pattern in enumerate(catalog.config.trusted_values):
        if _is_too_wide(pattern):
            advice = (
                "a stranger could own a name that fits; write it like *@ourco.example or *.ourco.example/*"
            )
            yield Problem(("trusted_values", index), advice)
    configs = catalog.config.tools.values()
    for index, rule in enumerate(catalog.config.rules):
        compiled = rule.when and Slot(("rules", index, "when"), rule.when).compiled()
        if not (compiled and "unvouched" in compiled.names):
            continue
        if not any(each.sensitive for each in configs):
            yield warning(
                ("rules", index, "when"), "no tool has sensitive arguments, so unvouched is always empty"
            )
        elif not any(UNTRUSTED in each.labels for each in configs):
            yield warning(
                ("rules", index, "when"), "no tool gives the label untrusted, so unvouched is always empty"
            )


def _tool_problems(tool: Tool) -> Iterator[Problem]:
    place, known = ("tools", tool.name), {name.lower() for name in tool.input.field_names}
    is_open = any(part.get("additionalProperties") for part in tool.input.parts)
    for field in tool.config.sensitive:
        name = re.findall(r"[^./$*\[\]0-9][^./*\[\]]*", field.lower())[-1:]
        if name and not known & {name[0], field.lower()}:
            message = f"the tool has no argument named {field}{suggestion(field, tool.input.field_names)}"
            yield Problem((*place, "sensitive", field), message, is_warning=is_open)
    if tool.config.vouches and (tool.kind.runs_code or tool.config.runs_code):
        yield Problem(
            (*place, "vouches"), "the model can make this tool's result say anything, so it cannot vouch"
        )
    elif tool.config.vouches and UNTRUSTED not in tool.config.labels:
        yield Problem(
            (*place, "vouches"),
            "all of its result vouches already; to vouch for less, add labels: [untrusted]",
        )


def _is_too_wide(pattern: str) -> bool:
    host = re.sub("^https?://", "", pattern).partition("/")[0].rpartition("@")[2]
    if "." not in host and "@" not in pattern:
        return not pattern.strip("*?/")
    return bool(re.search(r"[*?\[]", host.removeprefix("*."))) or (
        host.startswith("*.") and host.count(".") < 2
    )
