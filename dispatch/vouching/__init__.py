"""Who vouches for the sensitive values in a call. See docs/concepts/vouching.md. It decides nothing."""
