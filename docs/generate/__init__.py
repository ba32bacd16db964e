"""Writes the pages and the schema that come from the code. Run it with `./dev docs`."""
