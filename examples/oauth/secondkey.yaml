version: 1

credentials:
  mail:
    hosts: ["127.0.0.1:8300"]
    oauth2:
      per: principal
      authorize_url: http://127.0.0.1:8300/authorize
      token_url: http://127.0.0.1:8300/token
      revoke_url: http://127.0.0.1:8300/revoke
      account_url: http://127.0.0.1:8300/me
      client_id: secondkey
      secret: MAIL_SECRET
      scopes: [mail.send]

tools:
  send_email:
    description: Send an email from the user's own account.
    effect: write
    input:
      type: object
      properties:
        to: {type: string, maxLength: 200}
        text: {type: string, maxLength: 10000}
      required: [to, text]
    http: {method: POST, url: "http://127.0.0.1:8300/messages", credential: mail}

rules:
  - {name: assistants, roles: [assistant], then: allow}
  - {name: own-mail, tools: [send_email], then: hold, approvers: principal}
