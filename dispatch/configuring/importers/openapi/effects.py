"""Telling, from its names, a GET that acts from one that only reads."""

import re
from itertools import pairwise

from dispatch.configuring.importers.openapi.description import Operation


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


ACTS = _set_of(
    "abort accept acknowledge activate add apply approve assign cancel clear confirm create deactivate "
    "decline delete deny destroy disable disconnect dismiss enable erase execute expire finalize flush "
    "generate insert invalidate kill logout modify notify pause publish purge reactivate reboot redeem "
    "regenerate reject remove rename renew reopen resend reset restart restore resume retry revert revoke "
    "rotate send shutdown signout submit subscribe suspend terminate toggle truncate unarchive unassign "
    "unban unblock unfollow uninstall unlink unlock unpublish unsubscribe upsert verify void wipe withdraw"
)
# These are nouns too, so they count only where a verb would stand.
MAY_ACT = _set_of(
    "archive ban block book buy capture change charge checkout claim close complete copy deploy deposit "
    "drop edit follow grant import install invite launch lock login mark merge move pay post purchase push "
    "put rebuild refresh refund register release replace reserve rollback run save sell set ship start stop "
    "sync transfer trigger update upgrade upload vote write"
)
READS = _set_of(
    "check count describe download fetch find get head list lookup read retrieve search show view watch"
)
# After one of the words above, these name something about the act, as in cancel-reasons.
ABOUT = _set_of(
    "count details estimate history info jobs list log logs on ons options policies policy preview quote "
    "reasons requests rules settings state status"
)


def acting_word(operation: Operation) -> str:
    """The word of its path or operation id which says that it acts, if there is one."""
    if operation.written.get("x-kubernetes-action") == "connect":  # exec, attach and proxy
        return "connect"
    name = words_of(operation.id)
    segments = [words_of(each) for each in re.sub(r"\{[^{}]*\}", "", operation.path).split("/")]
    path = [word for segment in segments for word in segment]
    found = _acts(path, ACTS)
    if name[:1] and name[0] in READS:
        joined = [word for before, word in pairwise(name) if before in ("and", "or")]
        found += _acts(joined, ACTS | MAY_ACT)
    else:
        found += _acts(name, ACTS)
        if READS.isdisjoint(name[:-1] if name[-1:] == ["get"] and name[0] in MAY_ACT else name):
            last = next((segment for segment in reversed(segments) if segment), [])
            found += [word for words in (name, last) for word in _verbs_at_an_end(words)]
    # Generators name every GET `get_...`, so the id cannot clear a path that ends in a verb.
    found += _verbs_at_an_end(
        words_of(re.sub(r"\{[^{}]*\}", "", operation.path.rstrip("/").rpartition("/")[2]))
    )
    return found[0] if found else ""


def _verbs_at_an_end(words: list[str]) -> list[str]:
    return [word for word in _acts(words, MAY_ACT) if word in (words[0], words[-1])]


def _acts(words: list[str], verbs: frozenset[str]) -> list[str]:
    return [word for word, after in pairwise([*words, ""]) if word in verbs and after not in ABOUT]


def words_of(text: str) -> list[str]:
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)).lower()
    return re.sub(r"\b(log|sign|shut) (out|down)\b", r"\1\2", words).split()
