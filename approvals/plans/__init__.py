"""Reviewing a plan: one table and one vote, over rounds that each stay a call's own."""
