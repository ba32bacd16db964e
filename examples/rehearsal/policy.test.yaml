# secondkey policy test
defaults:
  agent: {name: helper, roles: [support]}
  principal: ada
  tool: refund_order
  resource: {owner: ada}

cases:
  - name: a refund of $500 needs nobody
    args: {order: ORD-1001, cents: 50000}
    expect: allow
  - name: a cent more goes to finance
    args: {order: ORD-1001, cents: 50001}
    expect: hold
    holds: [large-refunds]
  - name: nobody refunds another's order
    args: {order: ORD-1001, cents: 100}
    principal: ben
    expect: deny
  - name: an agent with no role may not refund
    args: {order: ORD-1001, cents: 100}
    agent: {name: stranger}
    expect: deny
  - name: a refund cannot be negative
    args: {order: ORD-1001, cents: -100}
    expect: invalid
