"""Backup and restore. docs/backups.md describes the file."""
