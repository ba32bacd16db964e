"""The kinds of tool. A new one is a folder here and a line in dispatch.catalog.registry."""
