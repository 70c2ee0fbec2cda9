"""When: patterns, intervals and calendars. Pure: no clock, thread or I/O."""
