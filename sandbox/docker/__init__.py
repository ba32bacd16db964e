"""The rungs that Docker runs, and their images."""
