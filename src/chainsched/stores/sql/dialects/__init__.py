"""How each database is reached, and how it carries out a batch. None decides anything."""
