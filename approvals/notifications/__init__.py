"""Telling people and programs what happened: `outbox` writes rows, and `sending` delivers them."""
