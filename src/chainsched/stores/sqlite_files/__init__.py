"""A SQLite database as files on a disk, which others may copy, delete or replace."""
