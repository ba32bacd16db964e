"""Reading a configuration, and the files that it names."""
