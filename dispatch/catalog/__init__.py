"""The schema of a catalog, the catalog in force, and what a kind of tool must provide."""
