"""Saying how things stand. It only reads."""
