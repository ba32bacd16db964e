"""`secondkey eval`: scoring recorded runs, layer by layer."""
