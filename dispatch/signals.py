from django.dispatch import Signal

# Sent inside the transaction that writes one of a call's events, with `call`, `kind` and `payload`
# (redacted). Whatever a receiver writes commits with the event or not at all.
call_recorded = Signal()
