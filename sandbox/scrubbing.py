"""Taking known secrets out of text, in each spelling that a service might echo."""

import base64
import copy
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Self
from urllib.parse import quote, quote_plus

SECRET = "[REDACTED:secret]"
# Scrubbing anything shorter would hide more than it protects.
SHORTEST = 4
# A caller can put thousands of values under a redacted field. Each is then searched for in every text, so the
# work is counted, in characters, and what there is no time to search is hidden whole.
MOST_WORK = 5_000_000_000
_WORK_FOR_EACH_SEARCH = 50
_LONGEST_HALF = 4096

_MARKUP = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_IN_TEXT = [
    str.maketrans(escapes)
    for escapes in (
        {},
        *(
            _MARKUP | {'"': double, "'": single}
            for double in ('"', "&quot;", "&#34;", "&#034;", "&#x22;")
            for single in ("'", "&apos;", "&#39;", "&#039;", "&#x27;")
        ),
        _MARKUP | {'"': "&#34;", "'": "&#39;", "+": "&#43;"},  # Go's templates
        _MARKUP | {'"': "&quot;", "'": "&#x27;", "+": "&#x2B;"},  # ASP.NET
        _MARKUP | {'"': "&quot;", "'": "&#x27;", "/": "&#x2F;"},  # OWASP's advice
        _MARKUP | {'"': "&quot;", "'": "&#x27;", "`": "&#x60;", "=": "&#x3D;"},  # Handlebars
        _MARKUP | {'"': "&quot;", "'": "&#39;", "`": "&#x60;", "=": "&#x3D;", "/": "&#x2F;"},  # Mustache
        {'"': '""'},  # CSV
        {"'": "''"},  # SQL and YAML
        {"\\": "\\\\", "'": "\\'"},  # a string in single quotes
        {"\\": "\\\\", "'": "\\'", '"': '\\"'},
    )
]
_IN_JSON = [
    str.maketrans(escapes)
    for escapes in (
        {},
        {"/": "\\/"},  # PHP
        *(
            {each: f"\\u{ord(each):04x}" for each in some} for some in ("<>&", "<>&'", "<>&'=")
        ),  # Go, Jinja, Gson
    )
]


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        self.spellings = {
            each
            for secret in secrets
            if len(secret) >= SHORTEST
            for each in (_remembered if len(secret) <= _LONGEST_HALF else _spellings)(secret)
        }
        self._work = 0

    def for_text(self, everything: str) -> Self:
        """A fresh one for the many parts of this text, which searches them only for what the whole holds."""
        narrowed = copy.copy(self)
        if len(self.spellings) * len(everything) <= MOST_WORK:
            narrowed.spellings = {each for each in self.spellings if each in everything}
        return narrowed

    def scrub(self, text: str) -> str:
        if not self.spellings or len(text) < SHORTEST:
            return text
        self._work += len(self.spellings) * (len(text) + _WORK_FOR_EACH_SEARCH)
        if self._work > MOST_WORK:
            return SECRET
        pieces, position = [], 0
        for start, end in sorted(span for each in self.spellings for span in _spans(each, text)):
            if start >= position:
                pieces += [text[position:start], SECRET]
            position = max(position, end)
        return "".join([*pieces, text[position:]])

    def scrub_bytes(self, data: bytes, *, is_cut: bool = False) -> bytes:
        if not self.spellings:
            return data
        text = copy.copy(self).scrub(data.decode(errors="surrogateescape"))
        return (self.without_half(text) if is_cut else text).encode(errors="surrogateescape")

    def without_half(self, text: str) -> str:
        """Text that was cut off, without the start of a secret that it may end in."""
        tail = text[-_LONGEST_HALF:]
        starts = {secret[:SHORTEST] for secret in self.spellings}
        ends = (tail[at:] for at in range(len(tail)) if tail[at : at + SHORTEST] in starts)
        known = "\0".join(("", *self.spellings))
        return text.removesuffix(next((end for end in ends if f"\0{end}" in known), ""))


def _spans(spelling: str, text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := text.find(spelling, end)) >= 0:
        end = start + len(spelling)
        yield start, end


def _spellings(secret: str) -> frozenset[str]:
    raw = secret.encode(errors="replace")
    encoded = {base64.b64encode(raw).decode().rstrip("="), *_inside_base64(raw)}
    encoded |= {each.replace("+", "-").replace("/", "_") for each in encoded}
    if raw.isalnum():  # nothing escapes these, and a call may bring thousands
        return frozenset({secret, *encoded})
    escaped = {json.dumps(secret, ensure_ascii=each)[1:-1] for each in (True, False)}
    in_json = {each.translate(escapes) for each in escaped for escapes in _IN_JSON} | {_as_dotnet(secret)}
    in_urls = {
        *(quote(raw, safe=safe) for safe in ("", "/", "!*'()")),
        *(quote_plus(raw), quote_plus(raw, safe="*").replace("~", "%7E")),
    }
    return frozenset(
        {*(secret.translate(escapes) for escapes in _IN_TEXT), *in_json, *in_urls, *encoded}
        | {json.dumps(each)[1:-1] for each in escaped}  # JSON in a string in JSON
        | {re.sub("%[0-9A-F]{2}", lambda found: found[0].lower(), each) for each in in_urls}
    )


def _as_dotnet(secret: str) -> str:
    """Its JSON has capitals in escapes, and escapes all that HTML gives a meaning to."""
    return "".join(
        f"\\u{ord(each):04X}" if each in "<>&'\"+`" or "~" < each <= "\uffff" else json.dumps(each)[1:-1]
        for each in secret
    )


def _inside_base64(raw: bytes) -> Iterator[str]:
    """As part of something longer, such as `user:SECRET`: the characters that its neighbours do not touch."""
    for lead in range(3) if len(raw) >= 2 * SHORTEST else ():
        yield base64.b64encode(bytes(lead) + raw).decode()[(0, 2, 3)[lead] : (lead + len(raw)) * 8 // 6]


_remembered = lru_cache(maxsize=10_000)(_spellings)
