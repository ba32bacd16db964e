"""Turning terms into the tokens that the text index holds.

A term that only names something of the operator's is its own token. Any other becomes a keyed hash, under a
key for each tenant. The hash is led by a short one for each of the term's beginnings of certain lengths, so
a prefix narrows a search to a bucket, whose records are then decrypted and tested.
"""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

from audit import datakeys
from audit.search.textindex import PREFIX

# Fields whose values come from agents and tools. `asked` is the name of a tool that does not exist.
PRIVATE_FIELDS = frozenset({"principal", "run", "model", "prompt", "trace", "resource", "error", "asked"})
BEGINNINGS = (1, 2, 4, 6, 8, 10, 12, 16, 20, 24, 32)
# A term that is too long keeps this much of its start.
KEPT = 103


def tokens(tenant: str, terms: Iterable[str]) -> list[str]:
    key = datakeys.lookup_key(f"index {tenant}")
    return [_token(key, term) for term in terms]


@lru_cache(maxsize=8192)
def _token(key: bytes, term: str) -> str:
    if term.startswith("~"):
        return term
    text = term.removesuffix(PREFIX)
    if (equals := text.find("=", 0, KEPT)) >= 0:
        name, value = text[:equals], text[equals + 1 :]
        if "." not in name and name not in (*PRIVATE_FIELDS, "args"):
            return term
    elif "." in text or "#" in text:  # a number's size, or a path so long that its value was cut off
        name, value = text[:KEPT], ""
    else:
        name, value = "", text
    hashed = blake2b(f"{name}=".encode(), key=key, digest_size=8)
    token = f"{name}=" if name in PRIVATE_FIELDS else f"x{hashed.hexdigest()[:8]}" if name else "w"
    start = 0
    for end in BEGINNINGS:
        if end > len(value):
            break
        hashed.update(value[start:end].encode())
        token, start = token + hashed.hexdigest()[:2], end
    if text != term:
        return token + PREFIX
    hashed.update(f" {text}".encode())
    return token + hashed.hexdigest()[: 12 if value else 16]
