from django.dispatch import Signal

# Sent with `tenant` and `checkpoint` (a JSON object), inside the transaction that stores the checkpoint.
checkpoint_signed = Signal()
