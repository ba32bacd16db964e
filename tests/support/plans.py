"""Plans of refunds on the shop."""


def refunds(shop, *cents, first=100):
    """(tool, arguments) for a refund of each amount, each on a new order."""
    orders = [f"ORDER-{first + number}" for number in range(len(cents))]
    for order in orders:
        shop.add_order(order, "ada", 100_000)
    return [refund(order, amount) for order, amount in zip(orders, cents, strict=True)]


def refund(order, cents):
    return ("refund_order", {"order": order, "cents": cents})


def in_dollars(shop):
    """The changes to refund_order that mark its amount as money."""
    schema = shop.config()["tools"]["refund_order"]["input"]
    schema["properties"]["cents"]["x-money"] = "USD"
    return {"input": schema}


def outcomes(plan):
    return [call["error"]["code"] if call["error"] else call["status"] for call in plan["calls"]]


def ids(plan, *positions):
    return [plan["calls"][position]["id"] for position in positions]


def refunded(shop):
    return [body["amount"] for _, body in shop.effects]
