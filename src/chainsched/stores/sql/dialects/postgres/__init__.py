"""PostgreSQL: each transaction is one message, and leaves nothing in its session."""
