"""The insights and replay pages."""
