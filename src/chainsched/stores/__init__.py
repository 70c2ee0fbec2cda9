"""What is remembered: one protocol, kept in memory, SQLite or PostgreSQL."""
