"""What runs: tasks, jobs and their rules, and what a running task sees."""
