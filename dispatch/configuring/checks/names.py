"""Roles, agents, groups and labels that a file names, and that nothing would ever match."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from accounts import names
from dispatch.catalog.expression_checks import FIELDS, Slot
from dispatch.catalog.problems import Place, Problem, is_near_miss, suggestion, warning
from dispatch.catalog.schema.document import Config
from dispatch.policy.cel.syntax import Path
from dispatch.policy.facts import UNTRUSTED
from dispatch.policy.terms import Budget, Rule
from secondkey_common.errors import Refusal

# The roles of each of a tenant's agents, by its name.
Agents = Mapping[str, list[str]]

_WILDCARD = re.compile(r"[*?]|\[[^]]+\]")
_QUOTES = re.compile("[\"'`\u2018-\u201f\xab\xbb]")


@dataclass(frozen=True)
class Mention:
    place: Place
    name: str
    restricts: bool  # if it matches nothing, more is let through


def name_problems(config: Config, agents: Agents | None) -> Iterator[Problem]:
    """`agents` is None where there is no database to ask."""
    yield from _role_problems(config, {role for roles in (agents or {}).values() for role in roles})
    yield from _agent_problems(config, agents)
    yield from _group_problems(config)
    yield from _label_problems(config)


def _role_problems(config: Config, held: set[str]) -> Iterator[Problem]:
    listed = config.roles
    for index, role in enumerate(listed or ()):
        if fault := _unusable(role, "role", _as_role):
            yield Problem(("roles", index), fault)
    mentions = [*_selected(config, "roles"), *_in_expressions(config, ("agent", "roles"))]
    uses = Counter(each.name for each in mentions if not _unusable(each.name, "role", _as_role))
    allowed = {each.name for each in mentions if not each.restricts}
    # Of two that are alike, the likelier to be right comes first, and the other is the one refused.
    ranked = [*sorted(held), *sorted(uses, key=lambda role: (role not in allowed, -uses[role]))]
    faults = {role: _role_fault(role, ranked[: ranked.index(role)], listed) for role in uses.keys() - held}
    for mention in mentions:
        role = mention.name
        if fault := _unusable(role, "role", _as_role):
            yield Problem(mention.place, fault)
        elif listed is not None and role not in listed:
            yield Problem(mention.place, f"{role} is not listed under roles{suggestion(role, listed)}")
        elif fault := faults.get(role, ""):
            yield Problem(mention.place, fault)


def _role_fault(role: str, likelier: list[str], listed: list[str] | None) -> str:
    for other in likelier:
        if is_near_miss(role, other) and other not in (listed or ()):
            remedy = f"If both exist, list them at the top of the file: roles: [{other}, {role}]"
            return f"no agent has the role {role}; did you mean {other}? {remedy}"
    if listed is None and " " in role and set(role.split()) <= set(likelier):
        return f"{role} is read as one role; put a comma between two"
    return ""


def _agent_problems(config: Config, agents: Agents | None) -> Iterator[Problem]:
    mentions = [*_selected(config, "agents"), *_in_expressions(config, ("agent", "name"))]
    observed = config.observe.agents if config.observe else ()
    mentions += [Mention(("observe", "agents", at), name, False) for at, name in enumerate(observed)]
    for index, limit in enumerate(config.rate_limits):
        place = ("rate_limits", index, "agents")
        mentions += [Mention((*place, at), name, True) for at, name in enumerate(limit.agents or ())]
        if limit.agents == []:
            yield Problem(place, "an empty list matches nothing; leave the key out to match everything")
    for mention in mentions:
        pattern = mention.name
        if fault := _unusable(pattern, "agent", _as_agent_pattern):
            yield Problem(mention.place, fault)
        elif agents is None or any(fnmatchcase(agent, pattern) for agent in agents):
            continue
        elif near := next((agent for agent in agents if _nearly_matches(agent, pattern)), None):
            message = f"no agent matches {pattern}; did you mean {near}? If not, add the agent first"
            yield Problem(mention.place, message, is_warning=not mention.restricts)
        elif mention.restricts or mention.place[0] == "observe":
            yield warning(mention.place, f"no agent matches {pattern} yet")


def _nearly_matches(agent: str, pattern: str) -> bool:
    """Whether it would, but for a slip in the pattern's beginning or end. bot-2 is no slip for bot-1."""
    if fnmatchcase(agent.casefold(), pattern.casefold()):
        return True
    parts = _WILDCARD.split(pattern)
    pairs = [(pattern, agent)]
    if len(parts) > 1:
        head, tail = parts[0], parts[-1]
        pairs = [(head, agent[: len(head) + more]) for more in (-1, 0, 1) if not agent.startswith(head)]
        pairs += [(tail, agent[-len(tail) - more :]) for more in (-1, 0, 1) if not agent.endswith(tail)]
    return any(
        is_near_miss(one, other) and re.sub(r"\d", "", one) != re.sub(r"\d", "", other)
        for one, other in pairs
    )


def _group_problems(config: Config) -> Iterator[Problem]:
    for place, entry in _entries(config):
        for key in ("approvers", "escalate"):
            group = getattr(getattr(entry, key), "group", None)
            if group and (fault := _unusable(group, "group", _as_group)):
                yield Problem((*place, key, "group"), fault)


def _label_problems(config: Config) -> Iterator[Problem]:
    given = {label for tool in config.tools.values() for label in tool.labels}
    mentions = list(_in_expressions(config, ("run", "labels")))
    for mention in mentions:
        if mention.name not in given:
            remedy = suggestion(mention.name, given) or f"; give one labels: [{mention.name}], or remove this"
            message = f"no tool gives the label {mention.name}{remedy}"
            yield Problem(mention.place, message, is_warning=not mention.restricts)
    read = {UNTRUSTED} | ({mention.name for mention in mentions} & given)
    for name, tool in config.tools.items():
        for index, label in enumerate(tool.labels):
            place = ("tools", name, "labels", index)
            if label in read:
                continue
            if fault := _punctuated(label, "label"):
                yield Problem(place, fault)
            elif near := next((other for other in sorted(read) if is_near_miss(label, other)), None):
                yield Problem(place, f"nothing reads the label {label}; did you mean {near}?")


def _entries(config: Config) -> Iterator[tuple[Place, Rule | Budget]]:
    yield from ((("rules", index), rule) for index, rule in enumerate(config.rules))
    yield from ((("budgets", index), budget) for index, budget in enumerate(config.budgets))


def _selected(config: Config, key: str) -> Iterator[Mention]:
    for index, rule in enumerate(config.rules):
        for at, name in enumerate(getattr(rule, key) or ()):
            yield Mention(("rules", index, key, at), name, rule.then != "allow")


def _in_expressions(config: Config, path: Path) -> Iterator[Mention]:
    """The text that expressions compare with `path`, or look for in it."""
    slots = [
        (Slot((*place, key), source), entry.then == "allow")
        for place, entry in _entries(config)
        for key in ("when", "amount")
        if (source := getattr(entry, key, None))
    ]
    slots += [
        (Slot(("tools", name, key), source), True)
        for name, tool in config.tools.items()
        for key in ("authorize", "authorize_result")
        if (source := getattr(tool, key))
    ]
    is_list = FIELDS[path[0]][path[1]]["type"] == "array"
    for slot, permits in slots:
        if compiled := slot.compiled():
            restricts = not permits or compiled.syntax.negates
            for name in sorted(compiled.syntax.texts_for(path, is_list=is_list)):
                yield Mention(slot.place, name, restricts)


def _as_role(text: str) -> bool:
    return names.labels([text], "a role") == [text]


def _as_group(text: str) -> bool:
    return names.labels([text], "a group") == [text]


def _as_agent_pattern(text: str) -> bool:
    return names.agent_name(example := _WILDCARD.sub("a", text)) == example


def _unusable(name: str, noun: str, is_stored_as_written: Callable[[str], bool]) -> str:
    """Why nothing could ever be given this name, if that is so."""
    if fault := _punctuated(name, noun):
        return fault
    try:
        if is_stored_as_written(name):
            return ""
    except Refusal as refusal:
        return f"{noun}s take no globs" if noun != "agent" and _WILDCARD.search(name) else str(refusal)
    return f"{name!a} has a space at one end or a combining accent, so it matches no {noun}; type it again"


def _punctuated(name: str, noun: str) -> str:
    if _QUOTES.search(name):
        return f"the quotes in {name} are part of the name; remove them"
    if "," in name:
        return f"'{name}' is read as one {noun}, with a comma in its name; list each on its own"
    return ""
