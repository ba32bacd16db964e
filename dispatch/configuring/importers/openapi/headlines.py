"""A sentence for the top of the review page."""

import re

from dispatch.configuring.importers.openapi.description import PARAMETER
from dispatch.configuring.importers.openapi.effects import ACTS, MAY_ACT, words_of
from dispatch.configuring.importers.openapi.requests import RequestBuilder, quoted, reading

LONGEST_SUMMARY = 70
VERBS = {"update": "Update", "replace": "Replace", "delete": "Delete", "create": "Create"}
_SAME_IN_THE_SINGULAR = re.compile(r"(ss|us|is|series|news|sms|settings|alias|dns|tls)$")


def singular(noun: str) -> str:
    if _SAME_IN_THE_SINGULAR.search(noun):
        return noun
    return re.sub(
        r"((?<=ss)|(?<=tus)|(?<=ias)|(?<=[^a]ch)|(?<=tch)|(?<=sh)|(?<=x))es$|s$",
        "",
        re.sub(r"ies$", "y", noun),
    )


def is_verb(segment: str) -> bool:
    words = words_of(segment) or [""]
    may_be = singular(words[-1]) == words[-1] and not (ACTS | MAY_ACT).isdisjoint((words[0], words[-1]))
    return may_be or words[0] in ACTS or ":" in segment


def headline(request: RequestBuilder, change: str, *, name: str = "") -> str:
    """The expression. `change` is a key of VERBS, or `act`. `name` gives what a new thing will be called."""
    operation = request.operation
    summary = " ".join(operation.refs.text(operation.entry, "summary").split()).rstrip(".")
    things, last = _things(request)
    if summary and len(summary) <= LONGEST_SUMMARY and not re.search(r"/\S*/|^[A-Z]+ /|<", summary):
        ids = ' + ", " + '.join(id for _, id in things)
        return f"{quoted(summary[0].upper() + summary[1:] + ': ')} + {ids}" if ids else quoted(summary)
    phrases = [f"{{{id}}}" if not noun else f"{singular(noun)} {{{id}}}" for noun, id in reversed(things)]
    subject = "".join(
        each if not place else (" in " if each.startswith("namespace") else " of ") + each
        for place, each in enumerate(phrases)
    )
    noun = last[-1] if last else ""
    if change == "act":
        target = " of ".join(filter(None, (*(f"the {each}" for each in last[-2:-1]), subject)))
        text = (" for " if " " in noun and target else " ").join((noun or "change", target))
    elif change == "create" and noun:
        made = (
            f"{singular(noun)} {{{name}}}"
            if name
            else f"{'an' if re.match('[aeio]|u[^s]', noun) else 'a'} {singular(noun)}"
        )
        text = f"create {made}" + (
            subject and f" {'in' if subject.startswith('namespace') else 'for'} {subject}"
        )
    else:
        text = f"{VERBS[change]} " + " of ".join(filter(None, (noun and f"the {noun}", subject)))
    pieces = re.split(r"\{(.*?)\}", text[:1].upper() + text[1:].rstrip())
    return " + ".join(piece if place % 2 else quoted(piece) for place, piece in enumerate(pieces) if piece)


def _things(request: RequestBuilder) -> tuple[list[tuple[str, str]], list[str]]:
    """Each thing that the path names, as its noun and its id's expression; and the words that follow."""
    things: list[tuple[str, str]] = []
    nouns: list[str] = []
    for segment in re.split(r"[/:]", request.operation.path.removesuffix(".json")):
        names = [request.arguments["path"][key] for key in PARAMETER.findall(segment)]
        for name in names:
            if not request.schemas.shapes(request.properties[name]):
                things.append((nouns[-1] if nouns else "", f"string({reading(name)})"))
            nouns = []
        if not names and not re.fullmatch(r"v?[0-9].*|apis?|", segment):
            nouns.append(" ".join(words_of(segment)))
    return things, nouns
