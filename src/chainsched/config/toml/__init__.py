"""Reads TOML files."""
