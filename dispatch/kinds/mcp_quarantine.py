"""The catalog page still imports this name from here."""

from dispatch.kinds.mcp.quarantine import quarantines

__all__ = ["quarantines"]
