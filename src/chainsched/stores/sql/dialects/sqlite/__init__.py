"""SQLite: a file on a local disk, which others may copy, delete or replace."""
