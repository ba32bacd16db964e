"""Reading a shell line without running it: its commands, what they open, and which only read."""
