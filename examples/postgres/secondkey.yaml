# A reviewer sees the exact rows that an UPDATE would change, and it commits only if they still are those.
version: 1

tools:
  change_prices:
    description: Raise or lower the price of every product in a category.
    effect: write
    high_impact: true
    conditional: true             # the tool checks the version inside its own transaction
    input:
      type: object
      properties:
        category: {type: string, maxLength: 100}
        percent: {type: integer, minimum: -90, maximum: 100}
      required: [category, percent]
    python: change_prices.py
    sandbox:
      requirements: ["psycopg[binary]>=3.2,<4"]
      tunnels: ["localhost:5432"]
      inspect_egress: any         # a tunnel is opaque, so the inspection itself must keep to reading
      env:
        PGHOST: localhost
        PGPORT: "5432"
        PGDATABASE: shop
        PGUSER: pricing
        PGPASSWORD: {secret: PRICING_PASSWORD}

rules:
  - {name: pricing, tools: [change_prices], then: allow}
