"""The live, run, catalog, insights and settings pages."""
