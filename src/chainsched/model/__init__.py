"""The records, and every change that can befall one. Nothing else writes a status."""
