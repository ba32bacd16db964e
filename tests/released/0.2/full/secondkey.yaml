# Every section and kind of tool that 0.2 has. The bank and the other services are fictional.
version: 1
include: [cluster.yaml]
roles: [clerk, coding, operator]
trusted_values: ["*@bank.example"]
observe: {agents: ["trial-*"], until: 2126-01-01}

credentials:
  bank: {hosts: ["127.0.0.71:18471"], header: X-Key, prefix: "Key ", secret: BANK_KEY}
  mail:
    hosts: ["127.0.0.71:18471"]
    oauth2:
      per: principal
      grant: authorization_code
      authorize_url: http://127.0.0.71:18471/authorize
      token_url: http://127.0.0.71:18471/token
      revoke_url: http://127.0.0.71:18471/revoke
      account_url: http://127.0.0.71:18471/me
      confirm_url: http://127.0.0.71:18471/confirm
      client_id: secondkey
      secret: MAIL_SECRET
      client_auth: post
      scopes: [mail.send]
      params: {access_type: offline}
  archive:
    hosts: [archive.example]
    headers: {X-Key: {secret: ARCHIVE_KEY}, X-App: {secret: ARCHIVE_APP, prefix: "App "}}
  search:
    hosts: [search.example]
    oauth2: {issuer: "https://id.example", resource: "https://search.example", client_id: secondkey, secret: SEARCH_SECRET}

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
    vouches: [payee]
    runs_code: false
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
    money: {cents: USD}
    failed_when: has(result.refused)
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

  add_payee:
    description: Let the customer pay an account.
    effect: write
    input:
      type: object
      properties:
        account: {type: string, maxLength: 40}
        cents: {type: integer, minimum: 0, maximum: 100000, x-money: USD}
        replaces: {type: string, maxLength: 40}
        note: {type: string, maxLength: 200}
      required: [account]
    sensitive: {account: destination, replaces: commitment, note: text}
    mock: {result: {added: true}}

  send_mail:
    description: Send mail as the customer.
    effect: write
    input:
      type: object
      properties: {to: {type: string, maxLength: 80}, copies: {type: integer}, urgent: {type: boolean}}
      required: [to]
    http: {method: POST, url: "http://127.0.0.71:18471/messages", credential: mail}

  file_document:
    description: Replace a document in the archive.
    effect: write
    imported: true
    max_schema: 4000 tokens
    input:
      type: object
      properties:
        path: {type: string, maxLength: 200}
        title: {type: string, maxLength: 200}
        tags: {type: array, items: {type: string, maxLength: 20}, maxItems: 5}
      required: [path, title, tags]
    http:
      method: PUT
      url: "https://archive.example/documents/{+path}"
      credential: archive
      encoding: multipart
      query: '{"tags": args.tags}'
      cookies: '{"language": "en"}'
      styles: {query.tags: {style: form, explode: false}}
      response_headers: [Link]
      inspect:
        method: POST
        url: https://archive.example/find
        body: '{"path": args.path}'
        resource: result.document
        after: '{"title": args.title}'
        replaces: true
        inferred: true

  search: {description: Search the news., effect: read, http: {url: "https://search.example/news", credential: search}}

  query_ledger:
    description: Query the ledger.
    effect: read
    sql: {connection: {secret: LEDGER_DATABASE}, functions: [public.balance], max_rows: 200}

  write_off:
    description: Write an invoice off.
    effect: write
    input: *invoice
    sql:
      connection: {secret: LEDGER_DATABASE}
      statement: UPDATE invoices SET cents = 0 WHERE name = %(invoice)s
      tables: [invoices]

  exchange_rate:
    description: Get today's rate of a currency.
    effect: read
    input: {type: object, properties: {currency: {type: string, maxLength: 3}}, required: [currency]}
    mock:
      recording: rates.jsonl
      emulate: {url: "http://127.0.0.71:18471/v1", model: example-small, scenario: Markets are calm.}

  shell:
    description: Run a coding agent's shell command.
    effect: write
    external: hook
    repair: false
    input: {type: object, properties: {command: {type: string, maxLength: 1000}}, required: [command]}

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
  run_python: {effect: read, builtin: python, sandbox: {isolation: microvm, lifetime: run, idle: 5m}}
  read_more: {effect: read, builtin: read_result}
  send_letter: {description: Send a letter., effect: write, external: true}

mcp_servers:
  board:
    url: http://127.0.0.71:18471/mcp
    prefix: board_
    stateless: true
    tools:
      read_notice: {effect: read}
      post_notice:
        inspect:
          tool: read_notice
          text: true
          missing: allow
          missing_when: string(result).contains("no notice")
          edits: '[{"oldText": args.old, "newText": args.new}]'

rules:
  - {name: clerks, roles: [clerk], then: allow}
  - {name: coders, roles: [coding], tools: [shell], then: allow}
  - {name: no-removals, tools: [shell], when: 'commands(args.command).exists(words, words[0] == "rm")', then: deny}
  - {name: unvouched, when: size(unvouched) > 0, then: hold, expires: 3650d}
  - {name: mail, tools: [send_mail], then: hold, grantable: 3650d, expires: 3650d}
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
  - {name: paid, per: agent, tools: [pay_invoice], amount: resource.cents, currency: USD, limit: 500000, window: 1d}
  - {name: calls, per: run, measure: calls, limit: 100, then: hold}
  - {name: spent, per: tenant, measure: cost, limit: 50, window: 1mo}

rate_limits:
  - {requests: 6000, window: 1m, per: agent}

prices:
  "example-*": {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}

toolsets:
  billing: ["*_invoice"]

notifications:
  channels:
    desk: {url: {secret: DESK_URL}, groups: [managers], events: [escalated], private_hosts: ["127.0.0.71:18471"]}
  webhooks:
    ledger: {url: {secret: LEDGER_URL}, signing: {secret: LEDGER_SIGNING}, events: [unknown]}

retention: 3650d
