"""Policy tests, replay, insights and evaluation."""
