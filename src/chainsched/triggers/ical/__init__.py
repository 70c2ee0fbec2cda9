"""Reads iCalendar text (RFC 5545), from a bare rule to a whole exported calendar."""
