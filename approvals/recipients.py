"""Noticing an e-mail address that differs from those in the task and the record, in any run."""

import json

from dispatch.catalog.in_force import catalog_by_id
from dispatch.models import Call
from dispatch.values.mentions import LONGEST_NAME, Mention, links_in
from dispatch.values.paths import leaves, spell
from dispatch.vouching.ledger import vouchers
from dispatch.vouching.marks import Sensitive
from dispatch.vouching.stored import StoredLedger


def with_strange_addresses(call: Call) -> list[str]:
    """The names of such arguments. None if nothing else names an address, since then there is no telling."""
    if "@" not in (call.arguments or ""):
        return []
    record = [call.run.task, call.principal, (call.inspection or {}).get("resource")]
    known = {found for _, text in leaves(record) for found in _addresses(text)}
    strange = [
        Sensitive(spell(step for step in path if isinstance(step, str)), path, "destination", address)
        for path, text in leaves(json.loads(call.arguments))
        if known and len(str(text)) <= LONGEST_NAME and "\n" not in str(text)
        for address in _addresses(text) - known
    ]
    vouched = vouchers(StoredLedger(call.run), catalog_by_id(call.catalog_id).tools[call.tool], strange, "")
    return list(dict.fromkeys(str(value.path[0]) for value, by in vouched.items() if not by))


def _addresses(text: object) -> set[Mention]:
    found = links_in(text) if isinstance(text, str) and "@" in text else ()
    return {each for each in found if each.kind == "address"}
