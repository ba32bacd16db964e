"""Plain JSON values from models and tools: reading, validating, repairing and redacting them."""
