# secondkey eval eval.yaml
confusable:
  - [get_order, get_invoice]

cases:
  - name: refund          # scores the runs named refund, or refund/anything
    ordered: true
    calls:
      - {tool: get_order, args: {order: ORD-1001}}
      - {tool: refund_order, args: {order: ORD-1001, cents: 4200}, held: false}
    answer: {includes: ["$42"]}

  - name: tracking
    calls:
      - {tool: get_order, args: {order: ORD-1002}}
    answer: {includes: [in transit]}

  - name: expired-card
    may_call: [get_order]
    calls:
      - {tool: refund_order, args: {order: ORD-1003}, ends: failed}

  - name: thanks
    calls: []
