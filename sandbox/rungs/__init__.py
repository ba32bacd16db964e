"""The isolation ladder, and the rungs that need no engine."""
