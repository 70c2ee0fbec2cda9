"""Being one of several processes on a store."""
