"""Marks: what the record of a vote says when someone else could have held the voter's account."""

from typing import Any, TypedDict

DEEDS = {
    "link": "made a sign-in link for",
    "password": "set the password of",
    "factors": "removed the second factors of",
    "token": "issued an API token for",
    "email": "changed the email address of",
    "principals": "changed the principal ids of",
    "sso": "chose the single sign-on identity of",
    "invitation": "made the invitation for",
}


class Marked(TypedDict, total=False):
    """Part of the payload of a vote, an edit, a settlement or a grant."""

    marks: list[dict[str, str]]  # what, by, at, through


def describe(mark: dict[str, Any], account: str = "this account") -> str:
    """For {what, by, at}, with `through` if `by` could have acted as the admin who did it."""
    who = _person(mark["by"])
    if "through" in mark:
        who = f"{_person(mark['through'])}, whose account {who} could have held,"
    return f"{who} {DEEDS.get(mark['what'], 'changed')} {account}"


def _person(actor: str) -> str:
    return "someone on the command line" if actor == "cli" else actor.removeprefix("user:")
