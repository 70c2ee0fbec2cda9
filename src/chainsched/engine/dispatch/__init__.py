"""Which work is taken next, and the calls that start it or hold it back."""
