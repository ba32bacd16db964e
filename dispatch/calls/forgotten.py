"""Writes whose calls a restore lost, or whose turns were erased. They must not run again."""

from collections.abc import Iterable, Mapping

from accounts.vault import keyed_hash
from dispatch.models import ForgottenWrite, Run, Turn
from secondkey_common import plain_sql
from secondkey_common.errors import Outdated


def marks(run: Run, fingerprint: str, *, key: str = "", turn: str = "", message: str = "") -> list[str]:
    """What a request for this write is known by. `key` and `message` are hashes."""
    where = (run.tenant_id, run.agent.name, run.default_for or run.name, fingerprint)
    named = {"turn": turn, "message": message}
    return [key] * bool(key) + [keyed_hash(what, name, *where) for what, name in named.items() if name]


def turn_mark(run: Run, turn: str, request_hash: str) -> str:
    """Also known where a write's own marks are not: the turn only joined it, or retention has erased it."""
    return marks(run, request_hash, turn=turn)[0]


def of_turns(turns: Iterable[Turn], started: Mapping[str, str]) -> list[ForgottenWrite]:
    """One for each turn that asked for a started write. `started` has the status of each, by id."""
    return [
        ForgottenWrite(turn_mark(turn.run, turn.name, turn.request_hash), call_id, started[call_id])
        for turn in turns
        if (call_id := next((each for each in turn.call_ids if each in started), None))
    ]


def refuse_if_among(hashes: list[str]) -> None:
    places = ", ".join(["%s"] * len(hashes))
    if hashes and (found := plain_sql.select_one(ForgottenWrite, f"hash IN ({places})", *hashes)):
        raise Outdated(
            f"This write was already made, as {found.call_id}, with the status {found.status}. That call "
            "was erased, or lost when the gateway was restored from a backup. It is not run again."
        )
