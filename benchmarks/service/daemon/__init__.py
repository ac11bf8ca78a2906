"""The daemon on a log."""
