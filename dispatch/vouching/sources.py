"""The values that a result holds, and those that a call's arguments put into the world."""

import base64
import html
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from dispatch.catalog.in_force import Tool
from dispatch.kinds.results import Result
from dispatch.policy.facts import UNTRUSTED
from dispatch.values.mentions import LONGEST_NAME, Mention, as_whole, links_in, named_in, words_of
from dispatch.values.paths import Path, leaves
from dispatch.values.redaction import values_under
from dispatch.vouching.marks import new_keys, text_of
from dispatch.vouching.tasks import SHORT

# Of one result, or of one call's arguments.
MOST_VALUES = 5000
_CODE = re.compile(r"(?:^|[_.-])(?:code|script|command|cmd|sql|statement|shell|program|expression)s?$")
_NOT_CODE = re.compile(
    r"(?:zip|post|postal|country|area|currency|promo|door|status|error|airport|sort|bank)_?code"
)
_SQL = re.compile(
    r"\s*+\(?\s*+(?:select|with|values|insert|update|delete|call|exec|table)\b|\s*+(?:--|/\*)", re.IGNORECASE
)
_IDENTIFIER = re.compile(r"(?:^|_)ids?$|[a-z]Ids?$")


def runs_code(tool: Tool, arguments: dict[str, Any]) -> bool:
    """Whether the model can make its result say anything. Unless the tool says, its arguments tell."""
    if tool.kind.runs_code or tool.config.runs_code is not None:
        return tool.kind.runs_code or bool(tool.config.runs_code)
    return any(_is_code(path, leaf) for path, leaf in leaves(arguments) if isinstance(leaf, str))


def _is_code(path: Path, text: str) -> bool:
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", _name(path)).lower()
    if name.endswith("query"):
        return bool(_SQL.match(text))
    is_a_word = name.endswith("code") and re.fullmatch(r"[\w-]*", text)  # such as a voucher's
    return bool(_CODE.search(name)) and not is_a_word and not _NOT_CODE.search(name)


def vouched_by(tool: Tool, arguments: dict[str, Any], result: Result) -> set[Mention]:
    if runs_code(tool, arguments):
        return set()
    value = value_of(result)
    if UNTRUSTED not in tool.config.labels:
        return _unechoed(_in_trusted(value), arguments)
    if "*" in tool.config.vouches:
        whole = (leaf for leaf in leaves(value) if _is_telling(*leaf))
    else:
        whole = (leaf for _, part in values_under(tool.config.vouches, value) for leaf in leaves(part))
    return _unechoed((mention for _, leaf in whole for mention in _whole(leaf)), arguments)


def seen_in(arguments: dict[str, Any], result: Result) -> set[Mention]:
    """For telling a reviewer where a value came from, so every word counts."""
    texts = [text_of(leaf) for _, leaf in leaves(value_of(result)) if not isinstance(leaf, bool | None)]
    notable = (mention for text in texts for mention in (*links_in(text), *named_in(text), *_whole(text)))
    words = (
        mention for text in texts for word in words_of(text) if len(word) > SHORT for mention in _whole(word)
    )
    own = {mention for _, leaf in leaves(arguments) for mention in _whole(leaf)}
    return (_first(notable) | _first(words)) - own


def written_by(arguments: dict[str, Any]) -> set[str] | None:
    """What a later result may give back, as `traces_of` spells it. None if that is too much to keep."""
    written: set[str] = set()
    for text in _texts(arguments):
        for spelling in {text, _decoded(text)}:
            mentions = (*links_in(spelling), *named_in(spelling), *_whole(spelling))
            written.update(_pieces(spelling), ("".join(_pieces(each.text)) for each in mentions))
        if len(written) > MOST_VALUES:
            return None
    return written


def traces_of(mention: Mention) -> tuple[str, list[str]]:
    """Its letters and digits run together, and as words. A run that wrote either may have made it up."""
    pieces = _pieces(mention.text)
    return "".join(pieces), pieces


def value_of(result: Result) -> Any:
    value = result.kept.rpartition(" ")[0] if result.unread_bytes else result.kept or result.data
    if not result.provenance:
        return result.message  # of an error, which can quote the upstream too
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) and value[:1] in "[{" else value
    return value


def _in_trusted(value: Any) -> Iterator[Mention]:
    keys: set[str] = set()
    for path, leaf in leaves(value):
        yield from (each for key in new_keys(path[-2:], keys) if _is_key(key) for each in _whole(key))
        if _is_telling(path, leaf):
            yield from _whole(leaf)
        if isinstance(leaf, str) and re.search(r"[\s,\"]", leaf):
            yield from named_in(leaf)
            parts = (*(word for word in words_of(leaf) if _is_key(word)), *re.split(r"\n|[,;:] |\"", leaf))
            yield from (each for part in parts if len(part.strip()) > SHORT for each in _whole(part))


def _is_key(word: str) -> bool:
    """An identifier, as against a word of prose or a field's name."""
    return len(word) > SHORT and bool(re.search(r"[0-9@/]", word))


def _is_telling(path: Path, leaf: object) -> bool:
    return len(text_of(leaf)) > SHORT or bool(_IDENTIFIER.search(_name(path)))


def _name(path: Path) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")[-100:]


def _whole(leaf: object) -> list[Mention]:
    if isinstance(leaf, bool | None) or len(text := text_of(leaf)) > 10 * LONGEST_NAME:
        return []
    return [each for each in as_whole(text) if each.kind != "name" or len(each.text) <= LONGEST_NAME]


def _first(mentions: Iterable[Mention]) -> set[Mention]:
    found: set[Mention] = set()
    for mention in mentions:
        found.add(mention)
        if len(found) == MOST_VALUES:
            break
    return found


def _unechoed(mentions: Iterable[Mention], arguments: dict[str, Any]) -> set[Mention]:
    """Less those that could be cut from the arguments, or put together from their words."""
    pieces = [
        piece for text in _texts(arguments) for each in {text, _decoded(text)} for piece in _pieces(each)
    ]
    joined, words = "".join(pieces), set(pieces)
    if len(joined) > 100 * MOST_VALUES:
        return set()

    def is_echo(mention: Mention) -> bool:
        whole, _ = traces_of(mention)
        return (len(whole) > SHORT and whole in joined) or _is_made_of(whole, words)

    return {each for each in _first(mentions) if not is_echo(each)}


def _is_made_of(text: str, words: set[str]) -> bool:
    ends, waiting = {0}, [0]
    while waiting:
        start = waiting.pop()
        found = {end for end in range(start + 1, min(start + 64, len(text)) + 1) if text[start:end] in words}
        waiting += found - ends
        ends |= found
    return len(text) in ends


def _texts(arguments: dict[str, Any]) -> Iterator[str]:
    """Keys too, where the model chose them."""
    keys: set[str] = set()
    for path, leaf in leaves(arguments):
        yield from (key for key in new_keys(path, keys) if not key.isidentifier())
        if not isinstance(leaf, bool | None):
            yield text_of(leaf)


def _decoded(text: str) -> str:
    """As a service might read it: with its escapes undone, and any base64 opened."""

    def opened(found: re.Match[str]) -> str:
        with suppress(ValueError):
            return " " + base64.b64decode(found[0] + "==", b"-_").decode() + " "
        return found[0]

    return re.sub(r"[\w+/-]{12,}", opened, html.unescape(unquote(unquote(text))), flags=re.ASCII)


def _pieces(text: str) -> list[str]:
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(each for each in letters if unicodedata.category(each) not in ("Cf", "Mn"))
    return re.findall(r"[^\W_]+", text.casefold())
