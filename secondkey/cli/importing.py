"""What the importers share: who may call the tools that they write."""

from collections.abc import Collection, Iterator
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

import click

from secondkey_common.errors import Refusal

if TYPE_CHECKING:
    from dispatch.configuring.loading.includes import Gathered
    from dispatch.policy.terms import Rule

STARTER_ROLE = "support"

role_option = click.option(
    "--role",
    metavar="ROLE",
    help=f"Allow this role to call the tools. In a new file, {STARTER_ROLE} by default.",
)


def rules_to_add(
    file: Path | None, name: str, tools: Collection[str], role: str | None
) -> tuple[list[dict[str, Any]], str]:
    """The rules to write with these new tools, and a sentence on who may then call them."""
    from accounts import names
    from dispatch.catalog.problems import BadFile, Problem, some
    from dispatch.configuring.loading.includes import Gathered
    from dispatch.configuring.loading.reading import Document

    document = Gathered(Document(file)) if file and file.exists() else None
    role = names.labels([role or STARTER_ROLE], "a role")[0] if role or not document else None
    allowing = list(_allowing(document, tools)) if document else []
    if document and (faults := [(index, each) for index, rule, each in allowing if _is_for_everyone(rule)]):
        remedy = "Give it roles, or tools that leave them out, and import again. Nothing was written"
        problems = [
            Problem(("rules", index), f"it would let every agent call {some(covered)}. {remedy}")
            for index, covered in faults
        ]
        raise BadFile(*document.describe(problems))
    said = [f"The rule {rule.name} allows {some(covered)}." for _, rule, covered in allowing]
    if not (role and tools):
        return [], " ".join(said) or "No rule allows them yet."
    existing = document.value if document else {}
    if role not in (existing.get("roles") or [role]):
        raise Refusal(f"{file} does not list {role} under roles. Add it there first.")
    taken = {rule.get("name") for rule in existing.get("rules") or ()}
    free = next(each for each in (name, *(f"{name}-{n + 2}" for n in range(len(taken)))) if each not in taken)
    said.append(f"Agents with the role {role} may call them: secondkey agent add NAME --role {quote(role)}")
    return [{"name": free, "roles": [role], "tools": list(tools), "then": "allow"}], " ".join(said)


def open_to_everyone(file: Path, tools: Collection[str]) -> list[str]:
    from dispatch.configuring.loading.includes import Gathered
    from dispatch.configuring.loading.reading import Document

    found = _allowing(Gathered(Document(file)), tools)
    return sorted({tool for _, rule, covered in found if _is_for_everyone(rule) for tool in covered})


def _allowing(document: "Gathered", tools: Collection[str]) -> Iterator[tuple[int, "Rule", list[str]]]:
    """Each allow rule that covers some of the tools: its position, itself, and those tools."""
    from dispatch.catalog.problems import BadFile
    from dispatch.catalog.schema.document import Config
    from dispatch.configuring.loading.shape import fit
    from dispatch.policy.rules import matches

    if not isinstance(document.value, dict):
        raise BadFile(f"{document.root.path}: this is not a Secondkey configuration")
    config = fit({"version": 1, **{key: document.value.get(key) for key in ("roles", "rules")}}, Config)
    if isinstance(config, list):
        raise BadFile(*document.describe(config))
    for index, rule in enumerate(config.rules):
        covered = [tool for tool in tools if matches(tool, rule.tools)]
        if covered and rule.then == "allow" and not rule.shadow:
            yield index, rule, covered


def _is_for_everyone(rule: "Rule") -> bool:
    from dispatch.catalog.expression_checks import Slot

    condition = Slot((), rule.when).compiled() if rule.when else None
    names_agents = rule.agents is not None and all(pattern.strip("*?") for pattern in rule.agents)
    return rule.roles is None and not names_agents and not (condition and "agent" in condition.names)
