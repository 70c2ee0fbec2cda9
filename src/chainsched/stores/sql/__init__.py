"""What SQLite and PostgreSQL have in common, which is nearly everything."""
