"""Jobs that most installations need: cleaning up old files, and moving files between hosts."""
