"""`secondkey-hook`: it puts a coding agent's tool calls to the gateway.

It starts for every call, so it imports little, and nothing outside the standard library.
"""
