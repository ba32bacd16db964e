"""CEL, the language of rules."""
