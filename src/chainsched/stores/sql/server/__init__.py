"""What the stores on a server have in common: connections that break, and answers that get lost."""
