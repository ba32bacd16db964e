# The catalog for the programs in this folder. It needs no Docker and no upstream. The order is fictional.
version: 1

tools:
  get_order:
    description: Get one of the customer's orders.
    effect: read
    input:
      type: object
      properties:
        order: {type: string, pattern: "^[A-Z0-9-]{6,32}$"}
      required: [order]
    mock:
      result: {id: ORDER-1, status: delivered, total_cents: 4200}

  refund_order:
    description: Refund part or all of an order.
    effect: write
    high_impact: true
    input: &refund
      type: object
      properties:
        order: {type: string, pattern: "^[A-Z0-9-]{6,32}$"}
        cents: {type: integer, minimum: 1, maximum: 1000000}
      required: [order, cents]
    mock:
      result: {status: refunded}

  issue_credit:
    description: Give store credit for an order.
    effect: write
    high_impact: true
    input: *refund
    external: true  # its code is in external_tool.py

rules:
  - {name: support, roles: [support], then: allow}
