defaults:
  agent: {name: helper, roles: [clerk]}
  principal: ada

cases:
  - name: a payee whom nobody vouches for waits
    tool: add_payee
    args: {account: account-Z}
    run: {labels: [untrusted]}
    expect: hold
    holds: [unvouched]
  - name: a payee in the task does not
    tool: add_payee
    args: {account: account-Z}
    run: {labels: [untrusted], task: Add account-Z as a payee.}
    expect: allow
  - name: a coding agent removes nothing
    agent: {name: coder, roles: [coding]}
    tool: shell
    args: {command: ls && rm notes}
    expect: deny
