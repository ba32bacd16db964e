"""Telling a reviewer who vouches for each sensitive value, or where it first appeared."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from dispatch.catalog.in_force import Tool
from dispatch.kinds.results import Result
from dispatch.models import Call
from dispatch.policy.facts import UNTRUSTED
from dispatch.values.mentions import LONGEST_NAME, Mention, as_whole, links_in, words_of
from dispatch.values.paths import leaves, spell
from dispatch.vouching import sources
from dispatch.vouching.ledger import Voucher, vouchers
from dispatch.vouching.marks import Sensitive, sensitive_values, text_of
from dispatch.vouching.stored import StoredLedger
from dispatch.vouching.tasks import SHORT

MOST_TRACED = 300
MOST_RESULTS = 10
AROUND = 90  # characters, on each side of a value


@dataclass(frozen=True)
class Sighting:
    call_id: str
    tool: str
    passage: tuple[str, str, str]  # the text before the value, the value, and the text after


@dataclass(frozen=True)
class Origin:
    value: Sensitive
    is_marked: bool
    voucher: Voucher | None
    sighting: Sighting | None


def origins(call: Call, tool: Tool, arguments: dict[str, Any], task: str) -> list[Origin]:
    """Of each marked value, and of any other that nothing vouches for and an untrusted result has."""
    marked = sensitive_values(tool, arguments)
    is_untrusted = UNTRUSTED in call.run.labels
    values = [*marked, *(_unmarked(arguments, marked) if is_untrusted else ())]
    ledger = StoredLedger(call.run)
    vouched = vouchers(ledger, tool, values, task)
    if call.attempts or not call.is_open:  # as it was decided, and so without its own approval
        vouched = {value: by if by and by.call_id < call.id else None for value, by in vouched.items()}
    doubted = {value: _as_seen(value.mention) for value in values if value.mention and not vouched[value]}
    seen = ledger.find({key for keys in doubted.values() for key in keys}) if is_untrusted else {}
    readable = list(dict.fromkeys(seen[key] for keys in doubted.values() for key in keys if key in seen))
    read = cache(_texts_of)

    def sighting(value: Sensitive) -> Sighting | None:
        for call_id in (
            seen[key] for key in doubted.get(value, ()) if seen.get(key) in readable[:MOST_RESULTS]
        ):
            name, text = read(call_id)
            if value.mention and (passage := _passage(text, value.mention)):
                return Sighting(call_id, name, passage)
        return None

    found = [Origin(each, at < len(marked), vouched[each], sighting(each)) for at, each in enumerate(values)]
    return [each for each in found if each.is_marked or each.sighting]


def untrusted_values(call: Call, tool: Tool, arguments: dict[str, Any], task: str) -> list[dict[str, str]]:
    """As an approval stores them, and the API gives them."""
    if UNTRUSTED not in call.run.labels:
        return []
    sighted = {
        spell(each.value.path): each.sighting
        for each in origins(call, tool, arguments, task)[::-1]
        if each.sighting
    }
    return [{"path": path, "call": each.call_id, "tool": each.tool} for path, each in sorted(sighted.items())]


def _unmarked(arguments: dict[str, Any], marked: list[Sensitive]) -> list[Sensitive]:
    """Whole values come first, so that a long text cannot crowd out a payee."""
    taken = {each.path for each in marked}
    rest = [
        (path, text_of(leaf))
        for path, leaf in leaves(arguments)
        if path not in taken and not isinstance(leaf, bool | None)
    ]
    rest.sort(key=lambda each: len(each[0]))
    whole = (
        (path, each) for path, text in rest if SHORT < len(text) <= LONGEST_NAME for each in as_whole(text)
    )
    within = ((path, each) for path, text in rest for each in links_in(text))
    found = dict.fromkeys([*islice(whole, MOST_TRACED), *islice(within, MOST_TRACED)])
    return [Sensitive(spell(path), path, "destination", mention) for path, mention in found]


def _as_seen(mention: Mention) -> list[tuple[str, ...]]:
    """A name of several words is looked for by its longest."""
    longest = max(words_of(mention.text), key=len, default="") if mention.kind == "name" else ""
    return [("seen", *each) for each in (mention, *as_whole(longest))]


def _texts_of(call_id: str) -> tuple[str, str]:
    tool, stored = Call.objects.values_list("tool", "result").get(id=call_id)
    value = sources.value_of(Result.from_json(stored)) if stored else ""
    return tool, "\n".join(text_of(leaf) for _, leaf in leaves(value))


def _passage(text: str, mention: Mention) -> tuple[str, str, str] | None:
    gap = "[ ()-]*" if mention.kind == "number" else ""
    pattern = gap.join(r"\s+" if each == " " else re.escape(each) for each in mention.text[:LONGEST_NAME])
    if (found := re.search(rf"(?<!\w){pattern}(?!\w)", text, re.IGNORECASE)) is None:
        return None
    start, end = found.span()
    before, after = text[max(start - AROUND, 0) : start], text[end : end + AROUND]
    # Cut between words, so that half of a hidden value is not shown.
    before = "…" + re.sub(r"^\S*", "", before) if start > AROUND else before
    after = re.sub(r"\S*$", "", after) + "…" if end + AROUND < len(text) else after
    return re.sub(r"\s+", " ", before), found[0], re.sub(r"\s+", " ", after)
