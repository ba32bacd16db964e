# A made-up shop. Every tool is a mock, so nothing here has an effect.
version: 1

tools:
  get_order:
    description: Get an order's status and what was paid for it.
    effect: read
    input: &one-order
      type: object
      properties: {order: {type: string}}
      required: [order]
    mock:
      cases:
        - {args: {order: ORD-1001}, result: {status: delivered, paid_cents: 4200}}
        - {args: {order: ORD-1002}, result: {status: in transit, paid_cents: 1550}}
        - {args: {order: ORD-1003}, result: {status: delivered, paid_cents: 9900}}
      faults:
        - {fault: unreachable, when: args.order == "ORD-1002", attempts: 1}   # the gateway retries it

  get_invoice:
    description: Get an order's invoice.
    effect: read
    input: *one-order
    mock: {result: {invoice: INV-77, pages: 1}}

  refund_order:
    description: Refund an order, in cents.
    effect: write
    input:
      type: object
      properties: {order: {type: string}, cents: {type: integer, minimum: 1, maximum: 1000000}}
      required: [order, cents]
    authorize: resource.owner == principal.id
    mock:
      inspect: {resource: '{"owner": "ada"}', id: args.order}
      cases:
        - {args: {order: ORD-1003}, error: {code: card_expired, message: The card has expired.}}
      result: {refunded: true}

rules:
  - {name: support, roles: [support], then: allow}
  - name: large-refunds
    tools: [refund_order]
    when: args.cents > 50000
    then: hold
    approvers: {group: finance}

prices:
  scripted: {input: 3, output: 15}
