"""Where work comes from: memory, crontab files and watched directories."""
