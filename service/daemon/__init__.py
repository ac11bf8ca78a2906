"""The engine connected to a log: threads, commits and restarts."""
