"""What the databases have in common, which is nearly everything."""
