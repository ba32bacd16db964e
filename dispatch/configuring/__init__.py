"""From a file to a catalog."""
