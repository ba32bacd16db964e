"""A year of made-up calls, written in bulk: `python -m benchmarks._audit_history CALLS`.

The events are modelled on the pipeline's. They are stored already sealed, and indexed by the
gateway's own code; `secondkey audit verify` accepts the result. Prints an auditor's token and sample values.
"""

import gc
import hashlib
import json
import random
import sys
from datetime import UTC, datetime, timedelta

from secondkey.startup import open_data

TENANT, BATCH = "default", 2000
READS = ["get_order", "list_my_orders", "get_customer", "search_products", "get_shipment", "get_policy"]
WRITES = ["refund_order", "change_address", "cancel_order", "send_email"]
NOTES = ["arrived late", "wrong size", "damaged in transit", "changed their mind", "charged twice"]
HASH = hashlib.sha256(b"catalog").hexdigest()
encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def story(chance, number, total):
    """A call's events, as (kind, actor, payload). Each person has 20 calls, each run 5 and each order 4."""
    tool = chance.choice(WRITES if chance.random() < 0.2 else READS)
    agent, person = f"agent-{number // 5 % 8}", f"customer{number // 5 % max(1, total // 20)}"
    order = f"W{number % max(1, total // 4):07d}"
    arguments = {"order": order}
    if tool in WRITES:
        arguments["note"] = chance.choice(NOTES)
    if tool == "refund_order":
        arguments["cents"] = int(chance.lognormvariate(9.3, 1.2))
    held = arguments.get("cents", 0) > 50_000
    resource = {"id": order, "owner": person, "status": "delivered", "total_cents": chance.randrange(200_000)}
    rules = [{"name": "support", "then": "allow", "result": "matched", "shadow": False, "error": ""}]
    rules += [{**rules[0], "name": "large-refunds", "then": "hold"}] * held
    evidence = {
        "arguments": arguments,
        "catalog": HASH,
        "tool_version": HASH,
        "decision": {
            "outcome": "hold" if held else "allow",
            "rules": rules,
            "holds": ["large-refunds"] * held,
        },
        "resource": {"id": f"order/{order}", "version": "3", "attributes": resource},
        "preview": {"summary": f"{tool} on {order}" * (tool in WRITES), "before": None, "after": None},
    }
    proposal = {
        "tool": tool,
        "effect": "write" if tool in WRITES else "read",
        "agent": agent,
        "principal": person,
        "run": f"ticket-{number // 5}",
        "run_id": f"run_{number // 5:024d}",
        "turn": str(number % 5),
        "model": "model-1",
        "prompt_version": "7",
        "tokens": 1800,
        "cost": 0.004,
        "catalog": HASH,
        "arguments": arguments,
        "status": "queued",
        "trace_id": chance.randbytes(16).hex(),
        "repairs": [],
    }
    events, start = [("call.proposed", f"agent:{agent}", proposal)], {"attempt": 1, "status": "running"}
    if (luck := chance.random()) < 0.03:
        error = {"class": "policy", "code": "forbidden", "message": "No rule allows this call."}
        return [*events, ("call.finished", "gateway", {**evidence, "status": "denied", "error": error})]
    if held:
        user, named = f"reviewer{chance.randrange(4)}", {"round": 1, "digest": chance.randbytes(32).hex()}
        start |= {"digest": named["digest"], "approvers": [user]}
        events += [
            ("call.held", "gateway", {**evidence, **named, "status": "pending_approval"}),
            ("call.voted", f"user:{user}", {**named, "user": user, "approve": True}),
            ("call.approved", "gateway", {**named, "approvers": [user], "status": "queued"}),
        ]
    error = {"class": "tool", "code": "timeout", "message": "It took too long."} if luck > 0.999 else None
    request = {"host": "shop.example:443", "method": "GET", "path": f"/orders/{order}", "status": 200}
    ending = {
        "status": "failed" if error else "succeeded",
        "error": error,
        "content": encode(resource),
        "trace": {"queue_ms": 1.5, "inspect_ms": 12.25, "run_ms": 31.5, "requests": [request]},
    }
    return [*events, ("call.started", "gateway", evidence | start), ("call.finished", "gateway", ending)]


def write_history(total):
    from django.db import connection

    from audit import payloads, rows
    from audit.log import mac_of
    from audit.models import Node
    from audit.proof import formats, merkle, sealing
    from audit.search import indexing

    chance, tree, samples = random.Random(1), merkle.Tree(), {"digest": "0" * 64, "catalog": HASH}
    began, step = datetime.now(UTC) - timedelta(days=365), timedelta(days=365) / total
    for first in range(0, total, BATCH):
        calls, nodes = [], []
        for number in range(first, min(first + BATCH, total)):
            call_id, at = (
                f"call_{number:012d}{chance.randbytes(6).hex()}",
                formats.timestamp(began + step * number),
            )
            calls.append([])
            for kind, actor, payload in story(chance, number, total):
                text, salt, position = encode(payload), chance.randbytes(16).hex(), tree.size
                hashed = formats.salted_hash(salt, text.encode())
                leaf = formats.leaf(TENANT, kind, at, actor, call_id, hashed)
                header = (position + 1, position, TENANT, kind, at, actor, call_id)
                calls[-1].append(rows.Row(*header, text, salt, hashed, mac_of(leaf, position), None))
                nodes += tree.append(merkle.leaf_hash(leaf), report_from=Node.LOWEST)
                if kind == "call.held" and number < total / 2:
                    samples["digest"] = payload["digest"]
        stored = [
            row._replace(
                at=rows.stored_time(row.at), payload=payloads.stored(row.salt, row.payload), salt=""
            )[1:]
            for events in calls
            for row in events
        ]
        with sealing.locked(TENANT) as head:
            rows.insert("audit_event", rows.Row._fields[1:], stored)
            sealing.store_tree(head, tree, nodes)
            indexing.add_calls(TENANT, calls)
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # as autovacuum would have, over the year
            cursor.execute("CHECKPOINT")
    return {**samples, "events": tree.size}


def main(total):
    open_data(create=True)
    from accounts.actions import add_user, issue_token

    gc.disable()  # a batch makes no cycles, and looking for them takes an eighth of the time
    samples = write_history(total)
    auditor = add_user(TENANT, "auditor", roles=["auditor"], actor="cli")
    print(json.dumps({**samples, "token": issue_token(auditor, can_vote=False, actor="cli")}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
