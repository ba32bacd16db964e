"""Keeping keys.json, the database and every running process in agreement, and rotating keys."""
