"""What this process has been told about, and the checks on it."""
