"""The gateway's tools inside agent frameworks. Each adapter needs the extra of its own name."""
