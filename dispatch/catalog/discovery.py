"""Which tools an agent is shown. The fewer it sees, the fewer it can be talked into using."""

import math
import re
from collections import Counter
from functools import lru_cache

from django.utils import timezone

from dispatch.catalog.in_force import Catalog, Tool
from dispatch.policy.facts import AgentFacts, Timestamp

MOST_MATCHES = 20
MOST_QUERY_WORDS = 32
NAME_WEIGHT = 4

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\x00-\x7f]+")


def is_offered(tool: Tool, agent: AgentFacts) -> bool:
    return tool.policy.could_allow(agent, Timestamp(timezone.now().isoformat()))


def visible_tools(catalog: Catalog, agent: AgentFacts, *, toolset: str = "", query: str = "") -> list[Tool]:
    """What this agent (its name and roles) could be allowed: in the catalog's order, or best match first."""
    tools = [
        tool
        for tool in catalog.tools.values()
        if catalog.in_toolset(tool.name, toolset) and is_offered(tool, agent)
    ]
    return _best_matches(tools, query.strip()) if query.strip() else tools


def _best_matches(tools: list[Tool], query: str) -> list[Tool]:
    scores = {tool: math.inf for tool in tools if tool.name == query}
    for word in list(dict.fromkeys(_words(query)))[:MOST_QUERY_WORDS]:
        found = {tool: weight for tool in tools if (weight := _weight(tool, word))}
        for tool, weight in found.items():
            # A word that few tools have says more, and saying it again adds less each time.
            rarity = math.log(1 + len(tools) / len(found))
            scores[tool] = scores.get(tool, 0) + rarity * weight / (weight + 1)
    return sorted(scores, key=lambda tool: (-scores[tool], len(tool.name), tool.name))[:MOST_MATCHES]


def _weight(tool: Tool, word: str) -> float:
    """Part of a name counts for a little, as does part of a description in a script without spaces."""
    text = tool.name.lower() if word.isascii() else tool.kind.description().lower()
    return _vocabulary(tool)[word] or (0.5 if word in text and (len(word) > 2 or not word.isascii()) else 0)


@lru_cache(maxsize=10_000)
def _vocabulary(tool: Tool) -> Counter[str]:
    arguments = " ".join(tool.input.document.get("properties", ()))
    return Counter([*_words(tool.name) * NAME_WEIGHT, *set(_words(f"{tool.kind.description()} {arguments}"))])


def _words(text: str) -> list[str]:
    """Split at capitals and punctuation, with the commonest English endings taken off."""
    return [
        re.sub(r"(?<=\w{3})(?:ies|ing|ed|es|(?<!s)s|[ey])$", "", word.lower()) for word in _WORD.findall(text)
    ]
