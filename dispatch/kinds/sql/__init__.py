"""Tools that are one statement to PostgreSQL."""
