"""Entries: when they are due, and the calls that change them."""
