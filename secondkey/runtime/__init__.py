"""The server, the worker, periodic jobs, health and request limits."""
