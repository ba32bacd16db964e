"""What a run's task names. It is the user's own request, so it vouches for any kind of value."""

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote

from dispatch.values.mentions import Mention, as_whole, in_lower_case, named_in, spaced, words_of

SHORT = 2  # characters, up to which a value turns up anywhere by chance
_QUOTED = re.compile(r"""(["'`])([^"'`\n]{1,300})\1|[“„«「]([^“”„«»「」\n]{1,300})[”“»」]""")
# An IBAN or an international phone number, whose groups are no values of their own.
_GROUPED = re.compile(r"\b[A-Z]{2}[0-9]{2}(?: [A-Z0-9]{4}\b){3,7}|\+[0-9]{1,3}(?: [0-9]{2,4}\b){2,5}")
_LABEL = re.compile(r"^(?:[a-z_]+[#=:]|no\.)(?=[\w-]*[0-9][\w-]*$)", re.IGNORECASE)


def is_named(mention: Mention, task: str, argument: str) -> bool:
    named, lines = _read(task)
    if mention.kind == "name" and len(mention.text) <= SHORT:
        return _is_singled_out(mention.text, task, argument)
    if mention in named:
        return True
    if mention.kind != "name" or " " not in mention.text:
        return False
    phrase = mention.text.replace("\u2019", "'")
    spellings = {phrase, phrase.replace(",", ""), in_lower_case(phrase)}
    return any(_stands_alone(each, line) for each in spellings for line in lines if each in line)


def _stands_alone(phrase: str, line: str) -> bool:
    return bool(re.search(rf"(?<![\w@./-]){re.escape(phrase)}(?![\w@]|[-./]\w)", line))


@lru_cache(maxsize=256)
def _read(task: str) -> tuple[frozenset[Mention], frozenset[str]]:
    """The values that it names, and itself as lines in which to look for a name of several words."""
    ungrouped = _GROUPED.sub(" ", task)
    words = {each for word in (*words_of(ungrouped), *words_of(spaced(ungrouped))) for each in _meant(word)}
    quoted = (found[2] or found[3] for found in _QUOTED.finditer(task))
    found = {*named_in(task), *(each for word in (*words, *quoted) for each in as_whole(word))}
    lines = [" ".join(each).replace("\u2019", "'") for each in (task.split(), words_of(task))]
    named = frozenset(each for mention in found for each in _spellings(mention))
    return named, frozenset([*lines, *map(in_lower_case, lines)])


def _meant(word: str) -> Iterator[str]:
    """As in `@ann`, `Ann's`, `order#1025` and `ORD-1/ORD-2`."""
    yield from (word, re.sub("^@|['\u2019]s$", "", word), _LABEL.sub("", word))
    parts = word.split("/")
    shapes = {"@" if "@" in part[1:] else re.sub("[0-9]+", "0", part) for part in parts}
    if len(shapes) == 1 and re.match("@|[A-Za-z][A-Za-z_-]*0", shapes.pop()):
        yield from parts


def _spellings(mention: Mention) -> Iterator[Mention]:
    """Those in which a model gives back what a person typed. None has room for data."""
    kind, text = mention
    yield mention
    if kind == "name" and text.islower() and re.fullmatch("[a-z0-9_-]+", text):
        yield Mention(kind, text.upper())
    elif kind == "link" and "://" not in text:
        for link in (text, quote(text.partition("#")[0], safe="%/:?=&;,+@!$'()*[]", errors="replace")):
            ends = (
                [link]
                if "?" in link or "#" in link
                else [link.removesuffix("/"), f"{link.removesuffix('/')}/"]
            )
            yield from (Mention(kind, start + end) for start in ("", "www.") for end in ends)


def _is_singled_out(value: str, task: str, argument: str) -> bool:
    """In quotes, after a #, or after a word that says what it is, as in `file 7` or `files 7 and 8`."""
    nouns = {word.lower().removesuffix("s") for word in re.findall("[A-Za-z][a-z]{2,}", argument)}
    noun = "|".join(nouns | {"id", "number"})
    listed = r"s:? (?:#?[0-9]{1,9}(?:,? (?:and|&) |, ?)){1,50}"
    introduced = rf"(?i:#|\bno\. ?|\b(?:{noun})(?:s?[.:=]? ?(?<![a-z])|{listed}))"
    # A letter must be a capital, or `file a complaint` would name the file `a`.
    whole = rf"{re.escape(value.upper())}(?![\w@%]|[-.:/]\w|,[0-9]{{3}})"
    is_introduced = value.isalnum() and re.search(
        introduced + (whole if value.isalpha() else f"(?i:{whole})"), task
    )
    return bool(is_introduced or re.search(rf"""["'`“‘]{re.escape(value)}["'`”’]""", task, re.IGNORECASE))  # noqa: RUF001
