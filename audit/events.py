"""Every kind of event, and what its payload holds. Payloads are redacted before they get here.

A call's event has `status` whenever it changes the status. Events that follow a decision also have:

  arguments     as they stand, redacted
  catalog       the catalog's hash
  tool_version  the hash that an approval binds
  decision      {outcome, rules: [{name, then, result, shadow, error}], holds: [name]}
  resource      {id, version, attributes}, when the tool has an inspection
  preview       {summary, before, after, link}, likewise
  confinement   {isolation, image, openings}, for a sandboxed tool
"""

from enum import StrEnum


class Kind(StrEnum):
    # tool, effect, agent, principal, run, run_id, turn, model, prompt_version, tokens, cost, catalog,
    # arguments, repairs, idempotency_key (hashed), provider_id, trace_id
    CALL_PROPOSED = "call.proposed"
    # A repeat was answered with this call.
    CALL_JOINED = "call.joined"
    # round, cause (held, changed, edited or reopened), digest, binding, holds, expires_at, trace,
    # bound (the object that the digest hashes), disclosed ({name: {salt, value}} where nothing is redacted)
    CALL_HELD = "call.held"
    # round, digest, user, approve, comment
    CALL_VOTED = "call.voted"
    # round, digest, approvers
    CALL_APPROVED = "call.approved"
    # user, arguments
    CALL_EDITED = "call.edited"
    # user: who looked at the redacted fields
    CALL_REVEALED = "call.revealed"
    # round, group
    CALL_ESCALATED = "call.escalated"
    # attempt, digest, approvers, grants
    CALL_STARTED = "call.started"
    # attempt (the one about to start), error, trace
    CALL_RETRIED = "call.retried"
    # The upstream refused the write because the version had moved. trace
    CALL_CONFLICTED = "call.conflicted"
    # error {class, code, message}, content (what the model got), truncated, attempts, labels,
    # trace {queue_ms, inspect_ms, start_ms, run_ms, requests, ...}; also for `unknown`
    CALL_FINISHED = "call.finished"
    # An `unknown` write was settled by a person (user, note) or by its late result. As call.finished.
    CALL_SETTLED = "call.settled"
    # reported (succeeded or failed): a write's late result disagrees with the status, which stays
    CALL_CONTRADICTED = "call.contradicted"
    # backup_at: a write was open in a restored backup, and may have run since. Its votes so far are void.
    CALL_RESTORED = "call.restored"

    # run, run_id, and the fields that were set
    RUN_UPDATED = "run.updated"
    RUN_CANCELLED = "run.cancelled"
    # run, run_id, turn, format, model, prompt_version, tokens, cost, calls
    TURN_RECEIVED = "turn.received"

    # catalog, number, changes
    CATALOG_APPLIED = "catalog.applied"
    # tool, server, pin, diff: an MCP server changed a pinned description or schema
    TOOL_QUARANTINED = "tool.quarantined"
    # tool, server, pin: the server matches its pin again, and an operator has confirmed it
    TOOL_RELEASED = "tool.released"
    # draft (its hash), since
    POLICY_REPLAYED = "policy.replayed"
    # scope (agent, tool or writes), target, reason
    FREEZE_SET = "freeze.set"
    FREEZE_LIFTED = "freeze.lifted"
    # rule, tool, run, run_id, expires_at
    GRANT_GIVEN = "grant.given"
    GRANT_REVOKED = "grant.revoked"

    TENANT_ADDED = "tenant.added"
    USER_ADDED = "user.added"
    USER_CHANGED = "user.changed"
    USER_INVITED = "user.invited"
    USER_SIGNED_IN = "user.signed_in"
    USER_SIGN_IN_FAILED = "user.sign_in_failed"
    TOKEN_ISSUED = "token.issued"
    TOKEN_REVOKED = "token.revoked"
    AGENT_ADDED = "agent.added"
    AGENT_CHANGED = "agent.changed"
    KEY_ISSUED = "key.issued"
    KEY_REVOKED = "key.revoked"
    SECRET_SET = "secret.set"
    SECRET_REMOVED = "secret.removed"
    # purpose, user, hint, expires_at
    LINK_ISSUED = "link.issued"
    LINK_REVOKED = "link.revoked"
    # destination, type, attempts, error: given up after its retries
    NOTIFICATION_FAILED = "notification.failed"

    # encrypted
    BACKUP_MADE = "backup.made"
    # backup_at, release, unknown, held_again
    BACKUP_RESTORED = "backup.restored"
    # purpose, key (its fingerprint), and public_key for a signing key
    KEYS_ROTATED = "keys.rotated"

    # what (calls, events or log), format, query
    AUDIT_EXPORTED = "audit.exported"
    # reason, positions ([[first, last], ...]): the events whose payloads were erased. Never erased itself.
    AUDIT_ERASED = "audit.erased"
