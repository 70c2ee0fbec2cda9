"""Where work runs: threads, the host's thread, an event loop, processes and executors."""
