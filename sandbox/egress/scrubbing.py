"""Taking a credential out of an answer that echoes it."""

import base64
import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from sandbox.egress.messages import Credential

MARKER = b"[REDACTED:secret]"  # as in results, so that a call which sends it back is refused


def _spellings(credential: Credential) -> set[bytes]:
    value = credential.value or ""
    escaped = json.dumps(value)[1:-1]
    texts = {value, escaped, escaped.replace("/", "\\/"), html.escape(value)}
    texts |= {quote(value), quote(value, safe=""), quote_plus(value)}
    encoded = {base64.b64encode(text.encode()).rstrip(b"=") for text in (value, credential.prefix + value)}
    return {text.encode() for text in texts} | encoded


class Scrubber:
    def __init__(self, credentials: Iterable[Credential]) -> None:
        found = {spelling for each in credentials if each.value for spelling in _spellings(each)}
        spellings = sorted(found, key=len, reverse=True)
        self.longest = len(spellings[0]) if spellings else 0
        self._pattern = re.compile(b"|".join(map(re.escape, spellings))) if spellings else None

    def scrub(self, data: bytes) -> bytes:
        return self._pattern.sub(MARKER, data) if self._pattern else data

    def cut(self, data: bytes, size: int) -> bytes:
        """The first `size` bytes, scrubbed. `data` runs past them so that no secret is cut in half."""
        for match in self._pattern.finditer(data) if self._pattern else ():
            if match.start() < size < match.end():
                size = match.start()
        return self.scrub(data[:size])
