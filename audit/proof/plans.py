"""The digest over a plan's rows, and a row's proof of its place. See docs/reference/evidence.md."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from typing import Any, TypedDict

import rfc8785

from audit.proof import merkle

FORMAT = "secondkey-plan/1"


class Place(TypedDict):
    digest: str
    bound: dict[str, Any]  # the object that the digest hashes
    row: int
    path: list[str]


class PlanDigest:
    def __init__(self, tenant: str, plan: str, independent: bool, rows: Sequence[tuple[str, str]]) -> None:
        """`rows` has each call's id and the digest of its round, in the plan's order."""
        self._leaves = [_leaf(call, digest) for call, digest in rows]
        self._rows = {call: row for row, (call, _) in enumerate(rows)}
        self._subtree = cache(self._hash_of_subtree)
        self.bound = {
            "format": FORMAT,
            "tenant": tenant,
            "plan": plan,
            "independent": independent,
            "rows": len(rows),
            "root": merkle.root_of(self._leaves).hex(),
        }
        self.digest = _hash_of(self.bound)

    def place_of(self, call: str) -> Place:
        row = self._rows[call]
        path = merkle.inclusion_path(row, len(self._leaves), self._subtree)
        return Place(digest=self.digest, bound=self.bound, row=row, path=[step.hex() for step in path])

    def _hash_of_subtree(self, height: int, number: int) -> bytes:
        return merkle.root_of(self._leaves[number << height : (number + 1) << height])


def fault_in_place(place: Place, tenant: str, call: str, digest: str) -> str:
    """Why this does not prove that the round with that digest is a row of the plan, if it does not."""
    bound = place["bound"]
    if bound["format"] != FORMAT or _hash_of(bound) != place["digest"]:
        return "a plan whose digest is not the hash of what it binds"
    if bound["tenant"] != tenant:
        return "another tenant's plan"
    path, root = [bytes.fromhex(step) for step in place["path"]], bytes.fromhex(bound["root"])
    if not merkle.is_included(_leaf(call, digest), place["row"], bound["rows"], path, root):
        return "a plan that does not have this call's digest in that row"
    return ""


def _leaf(call: str, digest: str) -> bytes:
    return merkle.leaf_hash(rfc8785.dumps({"call": call, "digest": digest}))


def _hash_of(bound: dict[str, Any]) -> str:
    return sha256(rfc8785.dumps(bound)).hexdigest()
