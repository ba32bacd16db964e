"""The kinds of tool that run in a sandbox."""
