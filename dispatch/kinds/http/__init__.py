"""The `http` kind of tool."""
