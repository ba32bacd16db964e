"""Backups, keys, erasure, diagnosis and telemetry."""
