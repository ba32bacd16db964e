# yaml-language-server: $schema=secondkey.schema.json
# What agents may do through Secondkey. Every key is described in docs/reference/configuration.md.
#
#   secondkey apply secondkey.yaml --dry-run    check this file and see what it would change
#   secondkey apply secondkey.yaml              put it in force, for the very next call
version: 1

tools:
  # A mock tool answers from this file, so it works with no service and no Docker.
  get_ticket:
    description: Read a support ticket by its number.
    effect: read                      # read or write
    input:                            # JSON Schema; arguments that it does not name are refused
      type: object
      properties:
        number: {type: integer, minimum: 1, description: The ticket's number.}
      required: [number]
    labels: [untrusted]               # strangers write tickets; see the last two rules
    mock:
      cases:
        - args: {number: 1}
          result: {number: 1, order: A-1001, text: My teapot arrived broken. Can I have a refund?}
        - error: {code: no_such_ticket, message: There is no ticket with that number.}

  send_email:
    description: Send an e-mail.
    effect: write
    input:
      type: object
      properties:
        to: {type: string, format: email, maxLength: 254}
        body: {type: string, maxLength: 10000}
      required: [to, body]
    sensitive: {to: destination, body: text}   # someone must vouch for these; see docs/concepts/vouching.md
    mock: {result: {sent: true}}

  # A result over 64KB is cut. Take the # off this, and its marker tells the model how to read on.
  # read_result: {effect: read, builtin: read_result}

  # A write to your own API. Take the # off it and off `credentials` below, and put in your addresses.
  # refund_order:
  #   description: Refund part or all of an order.
  #   effect: write
  #   high_impact: true               # every call waits for a reviewer
  #   input:
  #     type: object
  #     properties:
  #       order: {type: string, pattern: "^[A-Z0-9-]{6,32}$"}
  #       cents: {type: integer, minimum: 1, maximum: 1000000}
  #     required: [order, cents]
  #   authorize: resource.owner == principal.id
  #   http:
  #     method: POST
  #     url: "https://shop.example/orders/{order}/refund"
  #     credential: shop
  #     inspect:                      # gives the reviewer a preview, and ties the approval to this state
  #       url: "https://shop.example/orders/{order}"
  #       summary: '"Refund " + money(args.cents, "USD") + " on " + args.order'
  #       after: '{"refunded_cents": resource.refunded_cents + args.cents}'

# The gateway adds these to requests; agents and tools never hold them. Set the value with:
#   secondkey secret set SHOP_TOKEN
# credentials:
#   shop: {hosts: ["shop.example:443"], header: Authorization, prefix: "Bearer ", secret: SHOP_TOKEN}

# A call needs an allow rule and no deny rule. A hold rule makes it wait for a person. Order does not matter.
rules:
  # Give an agent this role with: secondkey agent add NAME --role support
  # Narrow what it may call as you add tools, with tools: ["get_*"].
  - name: support
    roles: [support]
    then: allow

  # Text from strangers can steer a model. Once a run has seen any, a person checks each sensitive value
  # that did not come from the user's task, from trusted_values or from a trusted result.
  - name: unvouched
    when: size(unvouched) > 0
    then: hold
    message: No one vouches for a value in this call.

  # In such a run, a person also checks each write to a tool that has no `sensitive` marks yet.
  - name: unmarked-writes
    when: 'tool.effect == "write" && size(tool.sensitive) == 0 && "untrusted" in run.labels'
    then: hold
    message: This run has read text from an untrusted source.

# Destinations that are always acceptable.
# trusted_values: ["*@ourco.example", "docs.ourco.example/*"]

budgets:
  - {name: calls-per-run, per: run, measure: calls, limit: 500}
