version: 1

tools:
  query:
    description: Read the shop's database.
    effect: read
    sql: {connection: {secret: SHOP_DB}}

  change:
    description: Change the shop's products.
    effect: write
    high_impact: true
    sql: {connection: {secret: SHOP_DB}, tables: [public.products], max_rows: 500}

rules:
  - {name: pricing, roles: [pricing], then: allow}
  - {name: no-deletes, tools: [change], when: resource.verb == "DELETE", then: deny}
