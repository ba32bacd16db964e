"""Calls that are put to reviewers together. A plan can have a call held early, and can never start one."""
