"""An embeddable scheduler with job chains, calendars and a virtual clock."""
