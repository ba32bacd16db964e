"""A tool is a plain file. This one runs in a sandbox with no network and never sees the shop's token."""

from typing import Any

ORDERS = "http://shop.example/orders"


def inspect(args: dict[str, Any], ctx: Any) -> dict[str, Any] | None:
    response = ctx.http("GET", f"{ORDERS}/{args['order']}")
    if response.status == 404:
        return None
    order = response.raise_for_status().json()
    refunded = order["refunded_cents"] + args["cents"]
    found = {
        "id": f"order/{order['id']}",
        "version": order["revision"],
        "resource": order,
        "summary": f"Refund ${args['cents'] / 100:,.2f} on {order['id']} ({order['item']})",
        "before": order,
        "after": {
            **order,
            "refunded_cents": refunded,
            "status": "refunded" if refunded == order["total_cents"] else "partly refunded",
        },
    }
    if refunded > order["total_cents"]:
        found["refusal"] = {"code": "too_much", "message": "That is more than is left to refund."}
    return found


def run(args: dict[str, Any], ctx: Any) -> Any:
    response = ctx.http(
        "POST",
        f"{ORDERS}/{args['order']}/refund",
        json={"amount": args["cents"]},
        headers={"If-Match": ctx.version, "Idempotency-Key": ctx.idempotency_key},
    )
    if response.status == 412:
        ctx.conflict()
    return response.raise_for_status().json()
