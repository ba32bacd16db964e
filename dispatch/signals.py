from django.dispatch import Signal

# Sent inside the transaction that writes one of a call's events, with `call`, `kind` and `payload`
# (redacted). Whatever a receiver writes commits with the event or not at all.
call_recorded = Signal()

# Sent with `call` before its tool is opened. Whoever exports spans answers with that of the call's own.
traceparent_wanted = Signal()

# Sent with `plan` inside the transaction that ends its gathering, and `rounds`, the open ones that it found.
plan_gathered = Signal()
