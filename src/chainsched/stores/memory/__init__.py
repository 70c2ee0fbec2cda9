"""The default store: nothing outlives the process."""
