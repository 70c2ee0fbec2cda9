"""Runs in this process: their attempts, their deadlines, and who waits for them."""
