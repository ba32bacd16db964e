"""Trying policy against cases and history, and scoring agents' runs."""
