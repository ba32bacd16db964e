# Every section and kind of tool that 0.1 has. The bank is fictional.
version: 1

credentials:
  bank: {hosts: ["127.0.0.71:18471"], header: X-Key, prefix: "Key ", secret: BANK_KEY}

tools:
  read_invoice:
    description: Read an invoice.
    effect: read
    input: &invoice
      type: object
      properties:
        invoice: {type: string, maxLength: 40}
      required: [invoice]
    labels: [untrusted]
    redact: [tax_id]
    neutralize: true
    polled: true
    max_result: 8000 tokens
    output: {type: object}
    authorize_result: result.owner == principal.id
    http: {url: "http://127.0.0.71:18471/invoices/{invoice}", credential: bank}

  pay_invoice:
    description: Pay an invoice.
    effect: write
    high_impact: true
    idempotent: true
    conditional: true
    timeout: 10s
    retries: 1
    concurrency: 4
    input: *invoice
    authorize: resource.owner == principal.id
    http:
      method: POST
      url: "http://127.0.0.71:18471/invoices/{invoice}/pay"
      credential: bank
      headers: {If-Match: "{version}"}
      query: '{"notify": true}'
      body: '{"payee": resource.payee, "cents": resource.cents}'
      conflict: [409, 412]
      inspect:
        url: "http://127.0.0.71:18471/invoices/{invoice}"
        also: {notes: "http://127.0.0.71:18471/invoices/{invoice}/notes"}
        id: '"invoice/" + args.invoice'
        version: resource.revision
        summary: '"Pay " + money(resource.cents, "USD")'
        after: '{"paid": true}'
        link: '"https://bank.example/" + args.invoice'
        refuse:
          - {when: resource.paid, code: already_paid, message: It has been paid.}

  close_account:
    description: Close the customer's account.
    effect: write
    high_impact: true
    mock:
      result: {closed: true}
      delay: 1ms
      cases:
        - {when: principal.id == "nobody", error: {code: no_account, message: There is no account.}}
      faults:
        - {fault: server_error, when: principal.id == "unlucky"}

  count_words:
    description: Count the words of a text.
    effect: read
    input: {type: object, properties: {text: {type: string, maxLength: 1000}}, required: [text]}
    python: count_words.py
    sandbox: {isolation: process, memory: 128MB, pids: 16, env: {LANGUAGE: en}}

  echo: {description: Repeat nothing., effect: read, command: [cat]}
  run_python: {effect: read, builtin: python, sandbox: {lifetime: run, idle: 5m}}
  read_more: {effect: read, builtin: read_result}
  send_letter: {description: Send a letter., effect: write, external: true}

mcp_servers:
  board:
    url: http://127.0.0.71:18471/mcp
    prefix: board_
    tools:
      read_notice: {effect: read}

rules:
  - {name: clerks, roles: [clerk], then: allow}
  - {name: no-letters, agents: ["batch-*"], tools: [send_letter], then: deny, message: Batches send no letters.}
  - {name: tainted, tools: [send_letter], when: '"untrusted" in run.labels', then: hold, grantable: 30m, shadow: true}
  - name: payments
    tools: ["pay_*"]
    then: hold
    approvers: {group: finance, count: 1}
    require: [comment]
    expires: 3650d
    remind: 520w
    escalate: {after: 3000d, group: managers}
  - {name: own-account, tools: [close_account], then: hold, approvers: principal, expires: 3650d}

budgets:
  - {name: paid, per: agent, tools: [pay_invoice], amount: resource.cents, limit: 500000, window: 1d}
  - {name: calls, per: run, measure: calls, limit: 100, then: hold}
  - {name: spent, per: tenant, measure: cost, limit: 50, window: 4w}

rate_limits:
  - {requests: 6000, window: 1m, per: agent}

prices:
  "example-*": {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}

toolsets:
  billing: ["*_invoice"]

notifications:
  channels:
    desk: {url: {secret: DESK_URL}, groups: [managers], events: [escalated]}
  webhooks:
    ledger: {url: {secret: LEDGER_URL}, signing: {secret: LEDGER_SIGNING}, events: [unknown]}

retention: 3650d
