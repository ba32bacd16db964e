"""Taking known secrets out of text."""

import base64
import json
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from dispatch.values.detection import SECRET

# Scrubbing anything shorter would hide more than it protects.
SHORTEST = 4
# A caller can put thousands of values under a redacted field. Each is then searched for in every text, so the
# work is counted, in characters, and what there is no time to search is hidden whole.
MOST_WORK = 2_000_000_000
_WORK_FOR_EACH_SEARCH = 50
_LONGEST_HALF = 4096


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        self.spellings = {
            each for secret in secrets if len(secret) >= SHORTEST for each in _spellings(secret)
        }
        self._longest_first = sorted(self.spellings, key=len, reverse=True)
        self._work = 0

    def begin(self) -> None:
        self._work = 0

    def scrub(self, text: str) -> str:
        if not self.spellings or len(text) < SHORTEST:
            return text
        self._work += len(self.spellings) * (len(text) + _WORK_FOR_EACH_SEARCH)
        if self._work > MOST_WORK:
            return SECRET
        scrubbed = text
        for secret in self._longest_first:
            scrubbed = scrubbed.replace(
                secret, "\0"
            )  # not the marker yet, which a later secret may be part of
        return text if scrubbed == text else scrubbed.replace("\0", SECRET)

    def without_half(self, text: str) -> str:
        """Text that was cut off, without the start of a secret that it may end in."""
        tail = text[-_LONGEST_HALF:]
        starts = {secret[:SHORTEST] for secret in self.spellings}
        ends = (tail[at:] for at in range(len(tail)) if tail[at : at + SHORTEST] in starts)
        known = "\0".join(("", *self.spellings))
        return text.removesuffix(next((end for end in ends if f"\0{end}" in known), ""))


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    escaped = json.dumps(secret)[1:-1]
    encoded = base64.b64encode(raw).decode().rstrip("=")
    return {secret, escaped, escaped.replace("/", "\\/"), quote(raw, safe=""), quote_plus(raw), encoded}
