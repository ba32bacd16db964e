"""What decides whether a tool runs. It has no database, clock or I/O, so it can be asked about any call."""
