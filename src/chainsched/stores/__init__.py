"""What is remembered: one protocol, kept in memory or in a database."""
